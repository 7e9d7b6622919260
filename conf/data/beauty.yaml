# Amazon's Beauty reviews, 5-core (McAuley et al. 2015), as the authors of S³-Rec ordered them (Zhou et al. 2020).
# Each user's last item is the test, and the one before it the validation.
defaults:
  - default
  - _self_

format: sequences
split: last
holdout: 1
downloads:
  path:
    url: https://raw.githubusercontent.com/RUCAIBox/CIKM2020-S3Rec/2a81540ae18615d88ef88227b0c066e5b74781e5/data/Beauty.txt
    checksum: sha256:226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8
