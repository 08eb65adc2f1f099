"""The page of a station, or of a folder. Only `settings` is light enough for the listening process."""
