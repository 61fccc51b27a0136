"""Finds the URLs that a job's sources list."""
