"""The gateway on a Ray cluster. Ray places, scales and replaces; the rest is one machine's code.

client ─► Ray's proxy ─► ingress ═► a model's replica ─► its worker
                         the ASGI app,   a one-model gateway
                         routes, pipelines
"""

from tensorgate.cluster.application import build

__all__ = ["build"]
