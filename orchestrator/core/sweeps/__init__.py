"""What a sweep is made of, and how it changes."""
