"""Run one item apart from its sweep: on a node, or in this terminal."""
