defaults:
  - terms/default@_here_
  - _self_

_target_: penchant.models.SVDFeature
terms: []                  # any of neighbors, implicit, local_implicit, date, time_of_day, time_factors, session, taxonomy,
                           # item_features, user_features, context
loss: squared              # squared for ratings; bpr or softmax rank plays and clicks, with adam in place of fused
negatives: null            # for each positive; null is 1 for bpr and 16 for softmax
factors: 64
link: sigmoid              # sigmoid or identity
item_biases: true
regularization: null       # λ for factors; null picks it by the link, as it does for the other λs and learning_rate
bias_regularization: null
term_regularization: null  # λ for the terms' y and w
global_mean: true          # add μ
standardize: true          # with link=identity, false learns the ratings as they are and does not clip
learning_rate_decay: 1     # multiplies the learning rate after each epoch
averaging: null            # keep a running average of the weights; null is true with factors and the sigmoid link
optimizer: fused           # or a torch optimiser, such as adam

search:
  factors: [16, 32, 64, 128]
  learning_rate: {low: 0.03, high: 1}
  regularization: {low: 0.0005, high: 0.02}
  bias_regularization: {low: 0.0002, high: 0.02}
