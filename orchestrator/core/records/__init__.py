"""What went into an attempt, and whether that still holds."""
