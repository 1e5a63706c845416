"""What the engine calls, and what a first reader can skip."""
