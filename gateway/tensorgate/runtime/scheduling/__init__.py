"""Which requests run together, when, and on how many workers and threads."""
