"""Tell a site that measures differently from one that holds other communities, and correct it."""
