"""What is served under each name, and how that changes at a reload."""
