"""From a graph to the named lines of its forward and backward pass."""
