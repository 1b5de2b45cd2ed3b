"""Training on trees: the dataset, the collator, and the rehearsal that `validate` runs."""
