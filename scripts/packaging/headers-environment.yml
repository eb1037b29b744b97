# A Python is added to this, where the one that builds the wheel lacks its headers.
name: boxkiln-headers
channels:
  - conda-forge
dependencies:
  - libgcc
