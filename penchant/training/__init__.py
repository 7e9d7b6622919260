"""A training run, its callbacks, searches and distribution."""
