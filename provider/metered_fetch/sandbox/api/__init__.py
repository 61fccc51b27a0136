"""The fetch API, in each vendor's dialect. It fetches from the shop in this process, never from a network."""
