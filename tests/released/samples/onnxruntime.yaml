version: 1
name: onnxruntime
actions:
- parse
- symbol_resolve
- inference_opt_prepare
- abstract_specialize
- auto_monad
- optimize:
    passes:
    - autodiff
    - constant_fold
    - cse
    - simplify
    - licm
    - dce
    - schedule
- validate
- task_emit:
    backend: onnxruntime
    passes:
    - constant_fold
    - cse
    - simplify
    - licm
    - batch
    - dce
    provider: CPUExecutionProvider
- execute
