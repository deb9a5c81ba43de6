"""The states, and the moves between them."""
