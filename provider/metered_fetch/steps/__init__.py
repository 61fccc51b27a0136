"""Jobs whose requests lead on to each other: steps, listings and crawls."""
