"""Lowers what a call does with Python's objects: on the way in, on a touch, and at the end."""
