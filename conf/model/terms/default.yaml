neighbors: 30              # similar items kept for each item
similarity: pearson        # pearson or cosine
shrinkage: 100             # similarity is scaled by n / (n + shrinkage), for n shared users
neighbor_half_life: null   # days; null has no decay
local_window: 60           # seconds, for local_implicit
date_bins: 30              # equal parts of the training period
date_knots: 4              # a user's factors move between this many knots; 0 has one for each date bin
day_bins: 6                # equal parts of the day
session_gap: 300           # seconds of silence that end a run
session_weights: 5         # one for each doubling of a run's length
mean_prior: 5              # a user's mean rating starts from this many at the overall mean; 0 is the plain mean
rating_unit: deviation     # the terms measure other ratings in their standard deviation, or in their range
normalize_ancestors: true  # divide the sum over an item's ancestors by the root of their count
damping:                   # what each feature is multiplied by; below 1 its weights learn slowly, and 0 drops it
  neighbors: 0.4
  local_implicit: 0.5
  date_user_bias: 0.2
  date_item_bias: 0.3
  date_factor: 0.5
  day_bias: 0.5
  time_of_day_bias: 0.4
  time_of_day_factor: 0.3
  session: 0.3
  ancestor_bias: 0.7
  ancestor_rating: 0.15
  level_bias: 0.1
  context_bias: 0.3
  feature_bias: 0.7
  feature_factor: 0.7
