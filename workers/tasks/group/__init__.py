"""The tasks of a service that watches a group, or is watched."""
