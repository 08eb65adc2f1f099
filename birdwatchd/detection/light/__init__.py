"""Recognition by the element model, with a small second look or none."""
