# MovieLens 1M, by GroupLens (Harper and Konstan 2015). Its README allows research use, and no redistribution.
defaults:
  - default
  - _self_

downloads:
  path:
    url: https://files.grouplens.org/datasets/movielens/ml-1m.zip
    checksum: md5:c4d9eecfca2ab87c1945afe126590906
    member: ml-1m/ratings.dat
  items:
    url: ${..path.url}
    checksum: ${..path.checksum}
    member: ml-1m/movies.dat
encoding: latin-1
