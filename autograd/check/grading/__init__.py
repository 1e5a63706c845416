"""Mark a class's submissions: `python -m autograd grade`.

`command.py` finds the submissions, starts a process for each and writes the results. `worker.py` is
what happens inside such a process.
"""
