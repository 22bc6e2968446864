"""The backend for plain Python functions and classes."""
