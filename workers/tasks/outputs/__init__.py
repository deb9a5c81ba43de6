"""Bring ended jobs' outputs home, and check them."""
