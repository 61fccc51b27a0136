"""Sends requests within the shared pace, retry policy and budget."""
