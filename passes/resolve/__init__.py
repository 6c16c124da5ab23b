"""What a function takes from outside itself. A cache hit imports this, but not `bindings`."""
