"""Differential privacy for each node: budgets, noise, a site's ledger and guard, and the audit."""
