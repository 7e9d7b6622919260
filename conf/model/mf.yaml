_target_: penchant.models.SVDFeature
terms: []                  # any of neighbors, implicit, local_implicit, date, time_of_day, time_factors, session, taxonomy
factors: 64
link: sigmoid              # sigmoid or identity
item_biases: true
regularization: null       # λ for factors; null suits the link, as it does below and for learning_rate
bias_regularization: null
term_regularization: null  # λ for the terms' y and w
optimizer: fused           # or a torch optimiser, such as adam

neighbors: 30              # similar items kept for each item
similarity: pearson        # pearson or cosine
shrinkage: 100             # similarity is scaled by n / (n + shrinkage), for n shared users
neighbor_half_life: null   # days; null has no decay
local_window: 60           # seconds, for local_implicit
date_bins: 30              # equal parts of the training period
date_knots: 4              # a user's factors move between this many knots; 0 has one for each date bin
day_bins: 6                # equal parts of the day
session_gap: 300           # seconds of silence that end a run
