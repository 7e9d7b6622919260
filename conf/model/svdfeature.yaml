defaults:
  - mf
  - _self_

terms: null  # every term that the data can feed
