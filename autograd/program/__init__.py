"""The traced form of a computation: how it is made, run again, rewritten and printed."""
