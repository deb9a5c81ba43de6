"""What commands and workers both do to a sweep's files."""
