"""Benchmarks of the code that the workflow runs. docs/speed.md gives their figures."""

import topicap  # noqa: F401 (it sets OpenMP up, which has to happen before torch is imported)
