"""Passes that rewrite a typed graph without changing any result."""
