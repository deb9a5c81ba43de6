"""What `check` finds in a description before anything is submitted."""
