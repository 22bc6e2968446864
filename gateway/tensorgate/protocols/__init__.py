"""Wire protocols. Each turns its own form into named values, and calls the one core."""
