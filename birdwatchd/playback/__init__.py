"""A stored detection made audible and visible again, for the page and the report."""
