"""This machine: the state folder, the settings and the service."""
