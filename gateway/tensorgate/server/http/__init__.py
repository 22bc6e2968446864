"""The HTTP listener: connections, their limits, and the two ways in for a predict request."""
