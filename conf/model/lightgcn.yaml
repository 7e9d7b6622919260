_target_: penchant.models.LightGCN
factors: 64
layers: 3              # L
regularization: null   # λ; null is 0.0007·candidates^0.7
candidates: null       # negatives for each positive, of which the hardest is used; null is 8, fewer on dense data
optimizer: adam
learning_rate: 0.1
batch_size: null       # triples; null is an 8th of them
averaging: true        # keep a running average of the weights
half_life: null        # of a user's history, such as 30d, or positions; null picks on validation, and false is off
trend: null            # how much rising items gain, from 0 to 1; null picks on validation, and false is off

search:
  layers: [1, 2, 3, 4]
  regularization: {low: 0.00001, high: 0.02}
  candidates: [1, 2, 4, 8, 16]
  learning_rate: {low: 0.005, high: 0.2}
