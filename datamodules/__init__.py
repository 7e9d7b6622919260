"""From a file to batches: reading, dense ids, splits, and the datamodules of pairs, triples and ratings."""
