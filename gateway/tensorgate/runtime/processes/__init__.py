"""Starting, calling and supervising child processes."""
