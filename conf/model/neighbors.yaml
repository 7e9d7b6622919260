defaults:
  - mf
  - _self_

terms: [neighbors]

search:
  neighbors: [10, 30, 100]
  term_regularization: {low: 0.0001, high: 0.02}
