"""What releases have promised: the public surface, and databases that they wrote."""
