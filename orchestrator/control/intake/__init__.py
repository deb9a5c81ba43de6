"""Take a sweep in."""
