"""Judging models on answers they have not seen: splits, metrics, comparison, the KDD Cup protocol."""
