"""Answers to "what does it use?" and "why is it slow?", as the plain data that `--json` prints."""
