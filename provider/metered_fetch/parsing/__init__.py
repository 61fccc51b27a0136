"""From a stored page to typed fields."""
