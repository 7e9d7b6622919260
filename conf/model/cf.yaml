_target_: penchant.models.CollaborativeFiltering
factors: 64
regularization: null    # λ for W and X
bias_regularization: 0
item_biases: false
optimizer: fused        # or a torch optimiser, such as adam
