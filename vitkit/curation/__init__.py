"""Looking at a dataset as a whole."""
