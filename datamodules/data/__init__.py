"""Interactions, ids, splits and item tables."""
