"""Node classification: the one task in which labels reach training. Clustering never imports it."""
