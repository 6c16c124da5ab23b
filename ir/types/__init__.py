"""Types, and the model of Python's objects."""
