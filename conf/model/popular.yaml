_target_: penchant.models.Popular
