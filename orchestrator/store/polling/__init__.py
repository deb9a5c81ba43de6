"""Schedds and their jobs, as polls have seen them."""
