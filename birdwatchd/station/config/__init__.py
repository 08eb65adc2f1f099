"""The station's YAML file, and all that it names."""
