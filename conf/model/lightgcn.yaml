_target_: penchant.models.LightGCN
factors: 64
layers: 3              # L
regularization: 0.001  # λ
candidates: 1          # negatives drawn for each positive, of which the hardest is used
optimizer: adam
learning_rate: 0.03
batch_size: null       # triples; null is an 8th of them
averaging: true        # keep a running average of the weights
half_life: null        # of a user's history, such as 30d, or positions; null picks on validation, and false is off
trend: null            # how much rising items gain, from 0 to 1; likewise

search:
  layers: [1, 2, 3, 4]
  regularization: {low: 0.00001, high: 0.02}
  candidates: [1, 2, 4, 8, 16]
  learning_rate: {low: 0.005, high: 0.1}
