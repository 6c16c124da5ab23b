"""Moves loop nests to a device, and keeps its memory and the host's in step."""
