# MovieLens 100K, by GroupLens (Harper and Konstan 2015). Its README allows research use, and no redistribution.
defaults:
  - default
  - _self_

downloads:
  path:
    url: https://files.grouplens.org/datasets/movielens/ml-100k.zip
    checksum: md5:0e33842e24a9c977be4e0107933c0723
    member: ml-100k/u.data
  items:
    url: ${..path.url}
    checksum: ${..path.checksum}
    member: ml-100k/u.item
encoding: latin-1
