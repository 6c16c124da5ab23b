# Converts the graph to ONNX, and runs it in OpenVINO.
version: 1
name: openvino
extends: vm
change:
  # The back end expands the library calls itself, but for those that ONNX has an operator for.
  task_emit:
    backend: openvino
    device: CPU
    passes: [constant_fold, cse, simplify, licm, batch, dce]
