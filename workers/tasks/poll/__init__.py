"""Look at the schedd, and commit what has changed."""
