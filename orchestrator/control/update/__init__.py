"""Compare a sweep with its file, and bring it in line."""
