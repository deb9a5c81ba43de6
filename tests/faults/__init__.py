"""Faults against the real service on a real pool. Run it with deploy/faults."""
