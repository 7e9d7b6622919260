_target_: penchant.models.ALS
factors: 32
biases: true
regularization: null       # λ for factors, on standardised ratings; null is 12, and less below 20,000 ratings
bias_regularization: null  # null is 4, and less below 20,000 ratings
solver: null               # cg or exact; null is cg, or exact if a λ is 0
cg_steps: 3
global_mean: true          # add μ
standardize: true          # false learns the ratings as they are, and does not clip predictions
optimizer: fused           # or a torch optimiser, such as adam

search:
  factors: [8, 16, 32, 64, 128]
  regularization: {low: 2, high: 60}
  bias_regularization: {low: 0.5, high: 30}
