"""Everything that makes or rewrites a graph, and the lowering of graphs to loops."""
