"""Recognition by BirdNET, which looks only where a trigger has heard something."""
