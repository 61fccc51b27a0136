"""A run's report: one HTML file that needs no script and no other file."""
