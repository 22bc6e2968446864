"""tensorgate beside its peers, on the same models, bodies and cores. docs/performance.md has the method."""
