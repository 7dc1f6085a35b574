# What this site allows. A job that asks for anything else is refused before any upload.
# A change applies at once, even to a running job.

methods: [default]        # Shipped methods, or config files in this folder. A job may use their classes.
classes: []               # More classes, as fedgraph.methods.fedprox.ProximalLoss.
min_group_size: 5         # The fewest nodes that an uploaded centroid or sum by cluster may cover.
secure_aggregation: true  # Upload only into totals over sites.
min_sites: 2              # The fewest sites in such a total. With two, each can work out the other's.
exclude_columns: []       # Node columns on which no upload may depend, as [name, address].
share_words: false        # Give the coordinator the words that mark this site's clusters.
approved_jobs: null       # null allows any such job. A list allows only these fingerprints.
device: cpu

# Where the graph is, and how to read it. Any --data flag can stand here.
