"""What a model bundle holds: species, element HMMs and the second looks."""
