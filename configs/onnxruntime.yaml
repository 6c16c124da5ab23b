# Converts the graph to ONNX, and runs it in ONNX Runtime.
version: 1
name: onnxruntime
extends: vm
change:
  # The back end expands the library calls itself, but for those that ONNX has an operator for.
  task_emit:
    backend: onnxruntime
    provider: CPUExecutionProvider
    passes: [constant_fold, cse, simplify, licm, batch, dce]
