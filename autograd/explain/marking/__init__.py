"""Mark the answers that a student gives to an exercise."""
