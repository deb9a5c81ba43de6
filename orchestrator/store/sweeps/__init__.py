"""Sweeps and their items."""
