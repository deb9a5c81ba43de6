"""The launcher that runs a job on its execute node and measures it.

Standard library of Python 3.6 only, hence the quoted annotations. Every job pays for each import, so
`signal`, `re`, `json`, `typing`, `threading` and `subprocess` are avoided.
`condor.submit.launcher` packs it into one file.
"""
