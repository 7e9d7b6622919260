_target_: penchant.models.Ensemble
members: null      # such as [ials, {model: bpr, factors: 128, epochs: 50}]; null takes the usual ones
feedback: null     # implicit, ratings or labels; null follows the members, or else what the values look like
usual_members:
  implicit: [ials, softmax, itemknn]
  dated: [ials, ease, trending]    # implicit, with dates; `repeat` joins any of the three with data.repeats
  ordered: [sasrec, ease, ials, itemknn]  # implicit, in sequences
  ratings: [bayes, svdfeature, als]
  labels: [bayes, {model: logistic, item_biases: true, given_features: false}]
blender: null      # linear, trees, meta or network; null takes the best on validation
time_features: true  # give the trees repeats, gaps, trends and ages, in a ranking with times
count_floor: 0     # an item's count of rows is raised to at least this before the blender sees it
candidates: 100    # for a ranking, how many of each member's top items are reranked
blend_folds: null  # also blend on this many folds of the training part; null is 5 for few ratings split at random,
                   # and 1 or 2 earlier periods for a ranking split by date
trees: null        # at most; null is 150 for a ranking with times, and otherwise 500
depth: 6
learning_rate: null  # of the trees; null is 0.1 for rankings, and otherwise 0.05

search:
  depth: [3, 4, 6, 8]
  learning_rate: {low: 0.02, high: 0.2}
