"""The shared state: what workers must agree on, in SQLite or PostgreSQL."""
