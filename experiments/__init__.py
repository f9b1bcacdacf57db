"""Benchmarks and fitting. They are commands, not tests."""
