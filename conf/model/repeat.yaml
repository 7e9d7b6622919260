_target_: penchant.models.Repeat
half_life: null  # such as 60d, or positions; null picks on validation, and is otherwise a 6th of the span of the data
