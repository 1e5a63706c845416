"""Functions that take a function and return another, such as grad."""
