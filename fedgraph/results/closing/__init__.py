"""The last step of every run: it describes the clusters from totals, and tests them."""
