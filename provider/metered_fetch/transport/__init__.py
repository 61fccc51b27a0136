"""HTTP: connections, proxies, bodies and the address guard."""
