# As data_parallel, but a rank keeps only its shard of each weight, gradient and optimiser's state.
version: 1
name: sharded
extends: native
insert:
  - action: {data_parallel: {bucket_bytes: 0}}  # sharded makes its own buckets
    after: abstract_specialize
  - action: sharded
    after: optimize
