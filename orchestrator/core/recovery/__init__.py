"""What is done about a job that has ended or is in trouble."""
