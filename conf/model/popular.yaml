_target_: penchant.models.Popular
half_life: false
trend: false
