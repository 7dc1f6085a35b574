"""Start the anchors, move them from round to round, and tell when they have settled."""
