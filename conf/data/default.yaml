path: null        # the interactions; null is the generated demo data
val_path: null    # validate on this file instead of a part of `path`
test_path: null   # test on this file instead of a part of `path`
format: table     # table, adjacency (user item item ...) or triples (user,preferred,other)

columns:          # a name, or a position from 0, when the header does not make it plain
  user: null
  item: null
  value: null     # false ignores the column
  time: null      # false ignores the column
header: null      # true or false, when the first row could be either
encoding: utf-8
decimal: null     # point or comma, when 1,234 could be either
day_first: null   # true or false, when 01/02/2024 could be either

duplicates: null  # sum, mean, last or max; null is sum for plays and clicks, last for ratings
min_value: null   # rows below this are seen, but are not likes
split: null       # random, last, time or none; null is last when there are times, else random
holdout: 0.1      # the share of rows in each of the validation and test parts
