"""An inference gateway: any framework's models behind one endpoint and one tensor contract."""

# Workers import this package in interpreters that hold only numpy, so it must stay light.
from tensorgate.errors import BadInput, GatewayError, LoadError

__all__ = ["BadInput", "GatewayError", "LoadError"]
