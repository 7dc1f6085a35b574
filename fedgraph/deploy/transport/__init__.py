"""Carry bytes between the coordinator and the sites, over Flower's Fleet API."""
