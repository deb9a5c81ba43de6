"""Pickling for `orchestrator.map`, and the program that makes a call on an execute node.

A copy travels with the jobs, so it imports only the standard library and cloudpickle. Pickles name this
package's functions, so those must keep their names.
"""

CANNOT_START = 78  # the exit code for a fault of the node's Python, which no input is to blame for
RESULT = "htco-result-"  # followed by the index, this names the result file of a call outside a bundle
# A result's pickle may be followed by JSON on the files that the call has opened, and then by its length.
LENGTH_DIGITS = 9
NAMES = ("orchestrator.calls", "htco_calls")  # this package's, at home and on a node
LOOSE = "loose"  # the folder where such files wait to be packed
