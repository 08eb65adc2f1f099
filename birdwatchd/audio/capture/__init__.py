"""Live sources: microphones and streams, their level and their timing."""
