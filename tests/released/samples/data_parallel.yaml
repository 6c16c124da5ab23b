version: 1
name: data_parallel
actions:
- parse
- symbol_resolve
- inference_opt_prepare
- abstract_specialize
- data_parallel
- auto_monad
- optimize:
    passes:
    - autodiff
    - inline
    - constant_fold
    - cse
    - simplify
    - licm
    - batch
    - dce
    - schedule
- validate
- task_emit:
    backend: native
    passes:
    - fuse
    - version_loops
    - thread_loops
    - widen_loops
    - split_stages
    - split_ranges
    - prune
    - parallelize
    - vectorize
- execute
