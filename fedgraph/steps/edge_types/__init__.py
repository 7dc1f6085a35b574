"""Weigh the types of edge by how alike the nodes are that each joins."""
