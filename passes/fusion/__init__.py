"""Decides which arrays are stored, and which are computed where they are used."""
