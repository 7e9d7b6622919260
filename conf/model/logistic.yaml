_target_: penchant.models.Logistic
factors: 64             # unused when the features are given
given_features: null    # take X from data.items instead of learning it; null does when there are features
regularization: null    # λ for W and X
bias_regularization: null
item_biases: false
optimizer: fused        # or a torch optimiser, such as adam
