"""Passes over the loop IR: they choose the threads and the vector lanes of each loop."""
