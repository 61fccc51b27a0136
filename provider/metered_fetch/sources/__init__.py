"""Readers for robots.txt, sitemaps, feeds, listings and URL lists: bytes in, entries out."""
