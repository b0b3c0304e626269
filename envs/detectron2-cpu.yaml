# detectron2 has no official wheel, and brings a Python and a torch of its own. A rule builds this.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - detectron2=0.6=cpu*
  - setuptools<82  # detectron2 imports pkg_resources
