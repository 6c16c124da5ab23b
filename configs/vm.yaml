# Runs the graph with NumPy: slow, but independent of the native back end.
version: 1
name: vm
extends: native
change:
  optimize:
    # Without `inline`, a library call stays one node and runs the real NumPy function.
    passes: [autodiff, constant_fold, cse, simplify, licm, dce, schedule]
  task_emit:
    backend: vm
    passes: []
