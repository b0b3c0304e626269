"""Devices, GPU allocation, distributed workers, signals, logging, and importing users' classes."""
