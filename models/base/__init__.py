"""What the models share: `Model`, the ranking and rating bases, the fused optimiser and fold-in."""
