"""The service: Celery app and tasks, exporter, status page and supervisor."""
