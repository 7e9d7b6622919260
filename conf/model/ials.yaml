_target_: penchant.models.ImplicitALS
factors: 64
regularization: 30
confidence: log         # log: 1 + alpha·log(1 + r/epsilon); linear: 1 + alpha·r
alpha: 10
epsilon: 1
frequency_scaling: 0    # a row's λ grows with its total confidence to this power
solver: cg              # cg or exact
cg_steps: 3
optimizer: fused        # or a torch optimiser, such as adam
