"""From what the schedd shows of a job to what has happened to it."""
