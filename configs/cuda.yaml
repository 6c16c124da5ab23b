# Machine code on the host, with its parallel loops on an NVIDIA GPU.
version: 1
name: cuda
extends: native
change:
  task_emit:
    backend: cuda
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
