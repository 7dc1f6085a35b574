"""Agree on the feature columns, repair them and put them on one scale."""
