"""A run's `Result`, and all that is made from it."""
