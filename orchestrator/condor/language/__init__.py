"""The submit language: macros, their expansion, quoting, and the commands that HTCondor knows."""
