"""A local shop and fetch API with faults and a bill."""
