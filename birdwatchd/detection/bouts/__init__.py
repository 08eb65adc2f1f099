"""From candidates to finished bouts, with their songs."""
