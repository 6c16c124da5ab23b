"""Lowers a stretch of nodes once, however often it recurs, as the layers of a network do.

This comes after fusion and changes no placement, so the loops are those that each copy would have.
"""
