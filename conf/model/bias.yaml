defaults:
  - mf
  - _self_

factors: 0

search:
  factors: null
  regularization: null
