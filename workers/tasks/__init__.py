"""One Celery task a file. Each reads SQL, and is safe to run twice."""
