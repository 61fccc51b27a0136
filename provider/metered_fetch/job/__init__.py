"""Job files: from YAML to a validated Job."""
