"""One rank's share of two epochs, read by two workers: SHARDS CACHE_SIZE RANK RANKS. Prints each step's keys."""

import json
import sys

from torch.utils.data import DataLoader

import vitkit

if __name__ == "__main__":
    shards, cache_size, rank, ranks = sys.argv[1:]
    dataset = vitkit.TreeDataset(shards, 4, cache_size=cache_size)
    batches = dataset.batches(int(rank), int(ranks))
    loader = DataLoader(dataset, batch_sampler=batches, collate_fn=list, num_workers=2, multiprocessing_context="fork")
    for epoch in range(2):
        dataset.set_epoch(epoch)
        for batch in loader:
            print(json.dumps([sample.key for sample in batch]), flush=True)
            sys.stdin.readline()  # where ranks would exchange gradients
