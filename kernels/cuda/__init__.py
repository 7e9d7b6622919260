"""The primitives in Triton, or in torch where it has them. Their contracts are written in cpu/.

Loops with loaded bounds are `while` loops, which Triton 3.6 can also interpret.
"""
