"""Devices, GPU leases, worker processes, signals, prefetching, and importing users' code."""
