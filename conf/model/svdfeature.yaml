defaults:
  - mf
  - _self_

terms: null  # every term that the data can feed

search:
  term_regularization: {low: 0.0001, high: 0.02}
  date_bins: [10, 30, 100]
