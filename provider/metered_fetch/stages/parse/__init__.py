"""Reads records from stored pages."""
