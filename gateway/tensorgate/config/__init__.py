"""The YAML config: its schema, and faults that point at their line."""
