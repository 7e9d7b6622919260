# The first of MovieLens 100K's five published splits.
defaults:
  - movielens_100k
  - _self_

downloads:
  path:
    member: ml-100k/u1.base
  test_path:
    url: ${..path.url}
    checksum: ${..path.checksum}
    member: ml-100k/u1.test
