"""Records, and the items that have them."""
