"""Node classification with the same methods. It is the one task that trains on labels."""
