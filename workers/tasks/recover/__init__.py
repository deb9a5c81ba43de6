"""Settle jobs that have ended, and repair those in trouble."""
