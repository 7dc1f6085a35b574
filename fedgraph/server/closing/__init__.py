"""What ends every run: the description of the clusters, and the tests of what they mean."""
