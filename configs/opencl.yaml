# Machine code on the host, with its parallel loops on an OpenCL device.
version: 1
name: opencl
extends: native
change:
  task_emit:
    backend: opencl
    passes:
      - fuse_for_device
      - version_loops
      - thread_loops
      - widen_loops
      - split_stages
      - split_ranges
      - prune
      - parallelize
      - vectorize
