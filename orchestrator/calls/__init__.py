"""Pickling for `orchestrator.map`, and the program that makes a call on an execute node.

A copy travels with the jobs, so it imports only the standard library and cloudpickle.
"""

CANNOT_START = 78  # the exit code for a fault of the node's Python, which no input is to blame for
RESULT = "htco-result-"  # followed by the index, this names the result file of a call outside a bundle
LOOSE = "loose"  # the folder where such files wait to be packed
