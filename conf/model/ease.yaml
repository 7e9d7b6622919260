_target_: penchant.models.EASE
regularization: null  # λ; null picks it from the data
dropout: 0.5          # adds this share of an item's own count to its λ
user_damping: 0.5     # a user with n positives weighs n to minus this power
popularity: 0         # above 0 favours popular items, and below 0 rare ones
neighbors: 300        # weights kept for each item
block_size: null      # items in one dense solve; null is all of up to 5,000 items, and else 1,000
half_life: null       # of a user's history, such as 30d, or positions; null picks on validation, and false is off
trend: null           # how much rising items gain, from 0 to 1; null picks on validation, and false is off

search:
  regularization: {low: 0.3, high: 1000}
  dropout: {low: 0, high: 3}
  user_damping: {low: 0, high: 1}
  popularity: {low: -0.3, high: 0.3}
