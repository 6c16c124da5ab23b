# Machine code for the host CPU, through LLVM.
version: 1
name: native
actions:
  - parse
  - symbol_resolve
  - inference_opt_prepare
  - abstract_specialize
  - auto_monad
  - optimize:
      passes: [autodiff, inline, constant_fold, cse, simplify, licm, batch, dce, schedule]
  - validate
  - task_emit:
      backend: native
      passes:
        - fuse
        - find_kernels
        - schedule_kernels
        - version_loops
        - thread_loops
        - widen_loops
        - split_stages
        - split_ranges
        - prune
        - parallelize
        - vectorize
  - execute
