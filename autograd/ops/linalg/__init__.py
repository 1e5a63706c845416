"""Linear algebra: solving, factoring and norms."""
