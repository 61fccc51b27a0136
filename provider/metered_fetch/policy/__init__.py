"""Decisions as pure functions of state and time: no I/O and no clock."""
