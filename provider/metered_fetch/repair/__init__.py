"""Finds where known values stand on pages, and the selectors that give them. Reads no file and sends nothing."""
