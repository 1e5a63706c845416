"""Turn a recorded computation into its derivation: text, LaTeX, code, a picture and a page."""
