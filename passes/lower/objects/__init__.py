"""Lowers containers, and the traffic between native values and Python objects."""
