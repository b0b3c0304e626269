"""The captioners and their parts. They know nothing of devices, data or training."""
