"""Every model and verb, on ordinary and awkward inputs, worst first: python -m benchmarks.wide [PATTERN]

PATTERN is a regular expression for the rows to run. A row's other side is the fastest of its peers or, in brackets,
a baseline where no peer does that work.
"""
