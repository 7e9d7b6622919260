defaults:
  - terms/default@_here_
  - _self_

_target_: penchant.models.Bayes
terms: null      # as for mf, but not local_implicit; null is implicit, with date and session if there are times
factors: 16
samples: null    # draws kept; null is 100, and fewer where they would pass about 256 MB
noise_prior: 10  # each user's noise level starts from this many ratings at the common one; null has one level
item_features: true  # use those of data.items
optimizer: fused

search:
  factors: [4, 8, 16, 32]
  noise_prior: {low: 3, high: 100}
