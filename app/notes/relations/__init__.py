"""How notes relate to each other: finding relations, and reading them as a graph."""
