"""From Paddle Serving's pipeline configs to a tensorgate one."""
