"""Change a sweep's state or its options. These modules only write SQL: the service acts on jobs."""
