_target_: penchant.models.BPR
factors: 64
regularization: 0.01           # λ for users, and for items unless set below
positive_regularization: null
negative_regularization: null
sampler: uniform               # draws negatives: uniform or popularity
candidates: 1                  # negatives drawn for each like; the best-scoring one is used
optimizer: fused               # or a torch optimiser, such as adam
