"""Trains the second looks."""
