name: swish
plugins: [swish]
extends: native
insert:
  # Ahead of `optimize`, so that `autodiff` finds the primitive and uses its derivative.
  - action: {optimize: {passes: [inline, find_swish, dce, autodiff]}}
    before: optimize
