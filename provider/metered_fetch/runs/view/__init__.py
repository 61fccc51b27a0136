"""The current view after each published run, and what changed from one to the next."""
