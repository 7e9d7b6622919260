_target_: penchant.models.BPR
factors: null                  # null is 64, or 256 if items have text or vectors
sampler: uniform               # draws negatives: uniform or popularity
candidates: null               # negatives for each positive; the hardest is used. null is 16, fewer on dense or large data
regularization: null           # λ; null is 0.005·candidates^0.7
positive_regularization: null  # null follows `regularization`
negative_regularization: null
learning_rate: null            # null is 0.05, over candidates^0.25 without averaging; 0.005 for a torch optimiser
averaging: null                # keep a running average of the weights; null is true with several candidates
optimizer: fused               # or a torch optimiser, such as adam
features: true                 # learn from data.items and data.users
feature_strength: 0.8          # λ shrinks factors towards this share of those that features predict
feature_regularization: 0.3  # of the regression from features to factors
half_life: null  # of a user's history, such as 30d, or positions; null picks on validation, and false is off
trend: null      # how much rising items gain, from 0 to 1; null picks on validation, and false is off

search:
  factors: [32, 64, 128]
  candidates: [1, 2, 4, 8, 16, 32, 64]
  learning_rate: {low: 0.005, high: 0.1}
  regularization: {low: 0.002, high: 0.1}
