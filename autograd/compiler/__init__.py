"""Record a function once, improve the recording in small passes, and write it out as NumPy."""
