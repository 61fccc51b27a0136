"""The two stores: run files and shared state."""
