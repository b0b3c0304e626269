"""One file for each stage. `pipeline/registry.py` lists them.

Stages import torch inside their functions, so that building the DAG does not load it.
"""
