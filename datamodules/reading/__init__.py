"""Files, DataFrames and matrices as users have them. Nothing here is misread in silence."""
