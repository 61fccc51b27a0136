"""The six stages, each a plain function over a run's folder."""
