"""The facts for top-up, and the commits around a submit."""
