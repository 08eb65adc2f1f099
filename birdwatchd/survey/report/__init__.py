"""A store as a survey: one HTML document, and its tables as CSV."""
