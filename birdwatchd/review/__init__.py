"""Checking detections: which to offer next, and verdicts from tables. The page and `review` share it."""
