"""The HTTP endpoint: metrics and the status page."""
