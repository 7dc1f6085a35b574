"""Use the edges between sites: a site tells its neighbours only the anchors of its nodes."""
