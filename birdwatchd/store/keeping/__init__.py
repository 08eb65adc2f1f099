"""A running station's side of the store: one thread that writes, feeds the outboxes, repairs and tidies."""
