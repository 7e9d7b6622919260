"""`Recommender` and its verbs, from raw ids to tables of results."""
