# detectron2 has no official wheel, and brings a Python and a torch of its own. A rule builds this.
#
# detectron2's own CUDA kernels are not used: our detectors need only torch's and torchvision's. So this takes
# its CPU build, and pip then replaces conda's torch with the CUDA 12.8 build of the same minor release, which
# runs on driver 525 or newer and on compute capabilities 7.0 to 12.0. pip would keep an equal version.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - detectron2=0.6=cpu_py313*
  - setuptools<82  # detectron2 imports pkg_resources
  - pytorch=2.9.1
  - torchvision=0.25.0
  - pip
  - pip:
      - torch==2.9.0
      - torchvision==0.24.0
