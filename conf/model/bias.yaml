defaults:
  - mf
  - _self_

factors: 0
