"""`fedgraph audit`: can a coordinator tell from a site's uploads whether a node is there?"""
