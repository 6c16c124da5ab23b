"""NumPy, written in the Python that anfjit compiles."""
