"""The functions that few programs need. Skip them on a first read."""
