"""The steps of the hub's tasks. They serve a model of any backend."""
