"""Check gradients against finite differences, and find the operation at fault."""
