"""How a sweep is doing, and why."""
