"""Routes and pipelines: names that answer through other names."""
