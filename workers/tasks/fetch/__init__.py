"""Bring spooled jobs' outputs back."""
