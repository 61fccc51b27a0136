"""Benchmarks, each beside a peer in the same run. See docs/design/benchmarks.md."""
