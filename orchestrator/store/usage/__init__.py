"""What jobs use."""
