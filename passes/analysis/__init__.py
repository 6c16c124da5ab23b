"""Analyses of typed graphs."""
