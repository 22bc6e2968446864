"""The URLs of `paddlex --serve`, for clients that were written against it."""
