path: null        # the interactions: a file, or a folder or glob of parts; null is the generated demo data
val_path: null    # validate on this file instead of a part of `path`
test_path: null   # test on this file instead of a part of `path`
format: table     # table, wide (a column for each item), adjacency (user item item ...), sequences (the same, in order),
                  # triples (user,preferred,other) or kddcup

columns:          # a name, or a position from 0, when the header does not make it plain
  user: null
  item: null
  value: null     # false ignores the column
  time: null      # false ignores the column
  event: null     # the kind of event, such as view or purchase; false ignores the column
  context: null   # names of further columns, such as [device, country], for the SVDFeature family
event_weights: null  # such as {view: 1, cart: 4, purchase: 8}; a row's value is multiplied by its weight
missing: null     # values that mean "not rated", such as [-1]; [] says that there are none
header: null      # true or false, when the first row could be either
encoding: utf-8
decimal: null     # point or comma, when 1,234 could be either
day_first: null   # true or false, when 01/02/2024 could be either

items: null       # a table of titles, features, text and taxonomy parents
item_columns:     # null finds each column by its name in the header
  id: null
  title: null
  features: null  # a list of columns of numbers or of categories such as Action|Comedy
  parents: null   # a list of columns such as [album, artist, genres]
  shared_ids: null  # true if a parent with an item's id is that item; false if each column has its own ids
  text: null      # a list of columns of free text, such as [title, description]
  vector: null    # a column of ready embeddings
users: null       # a table of users' attributes
user_columns:     # as for item_columns
  id: null
  features: null
  text: null
  vector: null
encoder: null     # a sentence-transformers model for the text, by name or folder; null is tf-idf
unlabeled: null   # pairs without values, for the `implicit` term

downloads: {}     # where a preset fetches its files, unless `path` is given
cache: ~/.cache/penchant

duplicates: null  # sum, mean, last or max; null is sum for plays and clicks, last for ratings
min_value: null   # rows below this are seen, but are not positives
k_core: null      # keep only users and items with this many interactions; [5, 10] is 5 for users and 10 for items
order: null       # true if the times only give each user's order, as 1, 2, 3 do; null is true if they look so
repeats: null     # true: an item that the user already has counts as a hit, and is listed; null is true for model=repeat
split: null       # time, last, random, users, items or none; null is time if enough users return, last if there are times, or random
holdout: 0.1      # the share in each of the validation and test parts, a number of rows from each user, or a period such as 7d
seed: null        # of the split; null is the run's `seed`
fold: null        # test on this fold, from 0, of a random, users or items split
folds: 5
