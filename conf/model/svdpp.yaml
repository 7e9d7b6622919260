defaults:
  - mf
  - _self_

terms: [implicit]
link: identity  # as Koren has it, and a little better on validation
