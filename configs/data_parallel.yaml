# For each rank of an MPI job: the ranks share their weights, and average their gradients.
version: 1
name: data_parallel
extends: native
insert:
  - action: data_parallel
    after: abstract_specialize
