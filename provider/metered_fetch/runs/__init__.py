"""A run's identity and states, and what a job keeps from one run to the next."""
