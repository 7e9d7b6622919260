_target_: penchant.models.Softmax
factors: null          # null is 64, or 256 if items have text or vectors
temperature: null      # τ; null falls from 0.2 on small data to 0.08 on large, and is lower with text
negative_weight: 1.1   # ρ
negatives: 1024        # items drawn for each batch
dropout: 0.1           # on the user's factors
optimizer: adam
learning_rate: 0.02
batch_size: null       # interactions; null is a 32nd of them
averaging: true        # keep a running average of the weights
features: true         # learn from data.items and data.users
feature_strength: 40   # how hard factors are drawn to those that features predict
feature_regularization: 0.3  # of the regression from features to factors
half_life: null  # of a user's history, such as 30d, or positions; null picks on validation, and false is off
trend: null      # how much rising items gain, from 0 to 1; null picks on validation, and false is off

search:
  factors: [32, 64, 128]
  temperature: {low: 0.05, high: 0.4}
  negative_weight: {low: 0.8, high: 1.5}
  dropout: {low: 0, high: 0.5}
