"""Everybody's jobs, as the group's service sees them."""
