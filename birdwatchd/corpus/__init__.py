"""Labelled recordings: manifests, label files and xeno-canto."""
