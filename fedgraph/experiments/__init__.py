"""Comparisons over methods, seeds and settings: `fedgraph compare`."""
