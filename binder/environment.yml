# PyPI's torch for Linux brings gigabytes of CUDA, so Binder takes conda-forge's CPU build.
# postBuild installs the rest.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pytorch=*=cpu*
  - torchvision=*=cpu*
