"""From recordings to the takes that the trainers read."""
