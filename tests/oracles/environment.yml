# Independent implementations that Boxkiln's results are compared with.
name: boxkiln-oracles
channels:
  - conda-forge
dependencies:
  - python >=3.11,<3.14
  - pytest >=8,<10
  - pytorch >=2.6,<3 cpu_generic*
  - torchvision >=0.21,<1 cpu*
  - onnx 1.22.*
  - onnxruntime >=1.22,<2 *cpu*
  - scikit-learn >=1.5,<2
  - pillow >=11,<13
  - pycocotools >=2.0.8,<3
