"""Differential privacy for each node: budgets, noise, and a site's ledger and guard."""
