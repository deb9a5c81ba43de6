"""What people ask about sweeps, items and jobs."""
