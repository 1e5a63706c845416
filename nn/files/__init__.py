"""Saved models, and the files of data sets."""
