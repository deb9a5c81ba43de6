"""Settle the items of running bundles as they end, and give those bundles more."""
