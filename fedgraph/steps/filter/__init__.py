"""Choose how far to smooth the features over the edges, and find their principal directions."""
