"""Change a sweep's course or its options. These only write SQL: the service acts on jobs."""
