# Every key of version 1 but `actions`. Files like this must load for ever: do not edit it.
version: 1
name: sample
extends: native
drop: [auto_monad]
change:
  optimize:
    passes: [inline, cse, dce]
insert:
  - action: builtins:repr
    before: parse
  - action: {optimize: {passes: [dce]}}
    after: optimize
