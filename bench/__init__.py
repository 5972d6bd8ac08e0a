"""Benchmarks and long evaluations. Each module with a main runs as `python -m bench.NAME`."""
