"""The command line: `python -m autograd grade assignment.py submissions`."""

from autograd.check.grading.command import main

if __name__ == "__main__":
    main()
