"""Readers, each of which turns one wire format's body into a `Request`. They also run in models' workers."""
