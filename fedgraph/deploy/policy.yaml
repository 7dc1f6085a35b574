# What this site allows. A job that asks for anything else is refused before any upload.
# A change applies at once, even to a running job.

methods: [default, private]  # Shipped methods, or configs in this folder. A job may use their classes.
classes: []                  # More classes, such as fedgraph.methods.fedprox.ProximalLoss.
approved_jobs: null          # null allows any job within this policy. A list: only these fingerprints.

secure_aggregation: true     # Upload only into totals over sites.
min_sites: 2                 # The fewest sites in a total. With two, each can work out the other's part.
min_group_size: 5            # The fewest nodes that an uploaded centroid or sum by cluster may cover.
withhold_rare_words: true    # No upload may depend on a word or category that fewer nodes have.
protect_nodes: true          # Nor may it show one node's number or embedding. It needs no flag of the job.
exclude_columns: []          # Node columns on which no upload may depend, as [name, address].
share_words: false           # Give the coordinator the words that mark this site's clusters.
tell_neighbours: false       # Use edges to other sites, which then learn the groups of the linked nodes.

require_privacy: false       # Allow only differentially private jobs. Others are never charged.
privacy_budget: null         # The epsilon that all private jobs together may cost. null allows none.
privacy_delta: 1.0e-5        # The delta of that total.

device: cpu                  # Or cuda.

# Where the graph is, and how to read it. The --data flags for files and columns can stand here.
