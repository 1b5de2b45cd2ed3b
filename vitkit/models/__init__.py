"""Models: loading them, and turning trees into their tokens, masks and positions."""
