"""Lowers the primitives on arrays and numbers."""
