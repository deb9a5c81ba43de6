"""`htco doctor`."""
