"""`fit`, and what it needs: labels, batches, steps, validation and a run that can be resumed."""
