"""Training recordings from xeno-canto: its API, the choice among its recordings, and the local copy."""
