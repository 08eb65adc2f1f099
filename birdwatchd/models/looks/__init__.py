"""The second looks: each scores a few seconds of audio as a whole."""
