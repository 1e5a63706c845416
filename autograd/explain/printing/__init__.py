"""Write a derivation as text, LaTeX, code, a picture or a page."""
