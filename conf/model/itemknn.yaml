_target_: penchant.models.ItemKNN
neighbors: 100      # similar items kept for each item
shrinkage: 3        # similarity is scaled by n / (n + shrinkage), for n shared users
user_damping: 0.5   # a user with n positives weighs n to minus this power
popularity: 0.25    # above 0 favours popular items, and below 0 rare ones
half_life: null  # of a user's history, such as 30d, or positions; null picks on validation, and false is off
trend: null      # how much rising items gain, from 0 to 1; null picks on validation, and false is off

search:
  neighbors: [20, 50, 100, 200, 400]
  shrinkage: {low: 0.3, high: 100}
  user_damping: {low: 0, high: 1.2}
  popularity: {low: -0.3, high: 0.5}
