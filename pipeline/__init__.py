"""Pipelines of actions over a resource."""
