"""Metrics, the exams that apply them to held-out rows, and the callbacks that watch training."""
