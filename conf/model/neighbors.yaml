defaults:
  - mf
  - _self_

terms: [neighbors]
