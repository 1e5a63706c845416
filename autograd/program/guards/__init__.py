"""Decide whether one run of a function can stand for its later runs.

`compile`, `vmap` and `scan` run the Python code of f once, and repeat only its operations. That is
right if all that f can reach stays the same. reach.py walks from f and pins each place that it
finds (pins.py). It reads the names in f's code (mentions.py), and stops at anything that is not
known to be free of hidden state (libraries.py).
"""
