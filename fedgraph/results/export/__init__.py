"""A run's results, joined onto the user's own tables and graph."""
