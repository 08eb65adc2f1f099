"""BirdNET 2.4 as a second look, and its conversion into a bundle."""
