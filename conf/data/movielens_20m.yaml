# MovieLens 20M, by GroupLens (Harper and Konstan 2015). Its README allows research use, and no redistribution.
defaults:
  - default
  - _self_

downloads:
  path:
    url: https://files.grouplens.org/datasets/movielens/ml-20m.zip
    checksum: md5:cd245b17a1ae2cc31bb14903e1204af3
    member: ml-20m/ratings.csv
  items:
    url: ${..path.url}
    checksum: ${..path.checksum}
    member: ml-20m/movies.csv
