"""From a graph, or its loops, to a callable."""
