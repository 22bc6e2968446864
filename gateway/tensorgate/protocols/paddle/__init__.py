"""Paddle Serving's pipeline service, and the HTTP endpoint of its C++ server."""
