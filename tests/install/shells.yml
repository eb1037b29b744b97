# The shells that completion is tried in.
name: boxkiln-shells
channels:
  - conda-forge
dependencies:
  - fish >=3.6
  - zsh >=5.8
