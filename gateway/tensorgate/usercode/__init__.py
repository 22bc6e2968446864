"""Loading users' own Python, in whichever process runs it."""
