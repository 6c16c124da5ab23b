"""Functions of functions: `grad` and its relatives, `vmap`, and the rules that they need."""
