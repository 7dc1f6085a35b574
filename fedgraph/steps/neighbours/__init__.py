"""Give a site that has rows and no edges a graph of nearest neighbours."""
