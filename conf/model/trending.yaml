_target_: penchant.models.Trending
half_life: null  # such as 3d; null picks on validation, and is otherwise a 60th of the span of the data
