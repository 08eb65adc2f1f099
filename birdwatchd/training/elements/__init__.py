"""Trains the element model."""
