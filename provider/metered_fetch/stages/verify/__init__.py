"""Decides whether a run may be published."""
