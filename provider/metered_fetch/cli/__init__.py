"""The metered-fetch command."""
