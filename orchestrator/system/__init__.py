"""Forking, deadlines and whole files. Nothing here knows of sweeps."""
