"""Passes that spread a program over the ranks of a job."""
