"""Puts a verified run's records in place."""
