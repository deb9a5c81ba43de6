"""Follow a sweep or an item while it runs."""
