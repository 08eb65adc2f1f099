"""Builds on a trained model, without the audio that it was trained on."""
