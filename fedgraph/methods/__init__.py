"""Other methods, built from the same seams as a user's own. `configs/methods` assembles them."""
