"""Benchmarks of the code that the workflow runs. docs/speed.md gives their figures."""
