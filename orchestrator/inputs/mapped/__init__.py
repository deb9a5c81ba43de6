"""Descriptions without a submit file, for `map`: a command, a file of commands, or a function."""
