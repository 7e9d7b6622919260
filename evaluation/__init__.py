"""Metrics, the evaluators that measure them on held-out rows, and their confidence intervals."""
