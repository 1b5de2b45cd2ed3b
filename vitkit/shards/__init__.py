"""WebDataset shards: check, plan, write, read, verify and upload them."""
