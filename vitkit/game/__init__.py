"""The Metropolis-Hastings captioning game: two agents agree on captions by exchanging only tokens."""
