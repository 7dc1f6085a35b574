# The four companion methods as clusterers, beside the default.
methods: [default, fedpam, fedaux, hyperion, ofag]
