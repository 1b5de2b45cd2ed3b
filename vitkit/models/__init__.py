"""Models: loading them, turning trees into their tokens, and running them on trees."""
