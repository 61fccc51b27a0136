"""Gets the pages that a run does not have yet."""
