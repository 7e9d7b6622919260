neighbors: 30              # similar items kept for each item
similarity: pearson        # pearson or cosine
shrinkage: 100             # similarity is scaled by n / (n + shrinkage), for n shared users
neighbor_half_life: null   # days; null has no decay
local_window: 60           # seconds, for local_implicit
date_bins: 30              # equal parts of the training period
date_knots: 4              # a user's factors move between this many knots; 0 has one for each date bin
day_bins: 6                # equal parts of the day
session_gap: 300           # seconds of silence that end a run
