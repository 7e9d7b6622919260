defaults:
  - mf
  - _self_

terms: [implicit]
