"""How far to rely on a node's cluster: its stability, and its novelty."""
