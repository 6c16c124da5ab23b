"""Lowers what happens where a call meets Python's objects: on the way in, on a touch, at the end."""
