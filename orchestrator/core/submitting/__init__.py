"""How many jobs are submitted, and in what form."""
