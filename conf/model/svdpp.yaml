defaults:
  - mf
  - _self_

terms: [implicit]
link: identity  # as Koren has it, and a little better on validation

search:
  learning_rate: {low: 0.002, high: 0.04}
  regularization: {low: 0.01, high: 0.3}
  bias_regularization: {low: 0.005, high: 0.3}
  term_regularization: {low: 0.002, high: 0.1}
