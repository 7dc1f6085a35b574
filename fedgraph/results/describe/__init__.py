"""Names and profiles of clusters."""
