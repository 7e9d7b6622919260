_target_: penchant.models.ImplicitALS
factors: null         # null is 64, or 256 if items have text or vectors
confidence: log       # log: 1 + alpha·log(1 + r/epsilon); linear: 1 + alpha·r
alpha: 10
epsilon: null         # null is the median value, so the unit of r does not matter
regularization: null  # λ; null is 40, and less below 20,000 interactions
frequency_scaling: 1  # a row's λ grows with its total confidence to this power
popularity_damping: null  # confidence falls with popularity to this power; null is 0.3 for log on sparse data, or 0
solver: cg            # cg or exact
cg_steps: 2
optimizer: fused      # or a torch optimiser, such as adam
features: true        # learn from data.items and data.users
feature_regularization: 0.3  # of the regression from features to factors
half_life: null  # of a user's history, such as 30d, or positions; null picks on validation, and false is off
trend: null      # how much rising items gain, from 0 to 1; null picks on validation, and false is off

search:
  factors: [32, 64, 128, 256]
  alpha: {low: 0.5, high: 200}
  regularization: {low: 2, high: 400}
  popularity_damping: {low: 0, high: 0.6}
