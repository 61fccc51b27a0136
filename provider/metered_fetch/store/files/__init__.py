"""Run files: everything under a job's `output`."""
