"""Bottom-up region features from a Faster R-CNN.

detectron2 needs a Python environment of its own, so it runs in a child process. `environment.py` builds that
environment and starts the process, `worker.py` is the process's script, `weights.py` fetches the checkpoint,
and `regions.py` chooses each image's regions among the proposals that the process returns.
"""
