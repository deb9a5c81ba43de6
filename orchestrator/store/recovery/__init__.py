"""The facts for recovery, and what it has decided."""
