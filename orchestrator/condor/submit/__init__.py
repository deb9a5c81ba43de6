"""Building and sending a batch, with all that htco adds to it."""
