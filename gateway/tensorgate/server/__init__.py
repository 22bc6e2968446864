"""HTTP: the ASGI app, who may call it, and the server that runs it."""
