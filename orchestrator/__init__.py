"""Run large HTCondor sweeps under a queue cap."""
