"""Python's operators, built-in types and standard library."""
