"""What each cluster is about, in the user's own words, units and members."""
