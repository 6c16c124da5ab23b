"""The contract between lowered code and what it calls at run time."""
