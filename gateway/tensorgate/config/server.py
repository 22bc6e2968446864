"""The config's `server` section."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from tensorgate.contract.textfiles import read_text
from tensorgate.fields import Count, Duration, Location, Number, Section, Size, lowercase, one_or_more

_KEY = re.compile(r"[!-~]+")
_KEY_FORM = "a key is printable ASCII with no spaces, and not empty"


def _secret(key: str) -> str:
    if not _KEY.fullmatch(key.strip()):
        raise ValueError(_KEY_FORM)
    return key.strip()


def _readable(path: str) -> str:
    if not Path(path).is_file():
        raise ValueError(f"{path} is not a file")
    return path


Port = Annotated[int, Field(ge=0, le=65535)]
Names = Annotated[tuple[str, ...], one_or_more]
File = Annotated[Location, AfterValidator(_readable)]


class KeyConfig(Section):
    key: Annotated[str, AfterValidator(_secret)] | None = Field(None, repr=False)
    """Best read from the environment, as `${API_KEY}`."""
    file: Location | None = None
    """A key on each line."""
    models: Names | None = None
    """The only names that it may call."""
    rate: Annotated[Number, Field(gt=0)] | None = None
    """Predict requests a second."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"key": value}

    @model_validator(mode="after")
    def _one_source(self, info: ValidationInfo) -> KeyConfig:
        if (self.key is None) == (self.file is None):
            raise ValueError("give either a `key`, or a `file` that holds some")
        # At start such a file is a mistake. Later it is how keys are revoked, and must hold up no reload.
        if not (info.context or {}).get("is_running") and (fault := self.read()[1]):
            raise ValueError(fault)
        return self

    def secrets(self) -> list[str]:
        return self.read()[0]

    def read(self) -> tuple[list[str], str | None]:
        """Returns the keys that it grants just now, and the fault of its file, which then grants none."""
        if self.file is None:
            return [self.key] if self.key else [], None
        try:
            lines = [line.strip() for line in read_text(Path(_readable(self.file))).splitlines()]
        except OSError as error:
            return [], f"cannot read {self.file}: {error.strerror}"
        except ValueError as error:
            return [], str(error)
        lines = ["" if line.startswith("#") else line for line in lines]
        wrong = next((number for number, line in enumerate(lines, 1) if line and not _KEY.fullmatch(line)), 0)
        return list(
            filter(_KEY.fullmatch, lines)
        ), f"{self.file}, line {wrong}: {_KEY_FORM}" if wrong else None


Keys = Annotated[tuple[KeyConfig, ...], one_or_more]


class AuthConfig(Section):
    keys: Keys = ()
    """Clients send one as `Authorization: Bearer KEY`."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower() == "none":
            return {}
        if not isinstance(value, dict) or not value or value.get("keys") in ([], ()):
            raise ValueError("auth is `{keys: [...]}` with at least one key, or `none`")
        return value


class TlsConfig(Section):
    certificate: File
    """A PEM file, with its chain."""
    key: File
    """The certificate's private key, as a PEM file."""

    def read_pair(self) -> tuple[bytes, bytes]:
        return Path(self.key).read_bytes(), Path(self.certificate).read_bytes()


class ListenerConfig(Section):
    port: Port
    """0 picks a free one."""
    protocol: Annotated[Literal["http", "grpc"], lowercase] = "http"
    """What it speaks."""
    service: str | None = None
    """What answers those of Paddle Serving's requests that name nothing."""


class ServerConfig(Section):
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    """Listening beyond loopback needs `auth`."""
    port: Port = 8000
    """For HTTP. 0 picks a free one."""
    grpc_port: Port | None = None
    """Also serve gRPC, on this port."""
    listeners: tuple[ListenerConfig, ...] = ()
    """Further ports."""
    auth: AuthConfig | None = None
    """`{keys: [...]}`, or `none`."""
    admin_keys: Keys = ()
    """These turn the management calls on."""
    tls: TlsConfig | None = None
    """For HTTP and gRPC."""
    allowed_hosts: Annotated[tuple[Annotated[str, lowercase], ...], one_or_more] = ()
    """A proxy's host names, for a gateway without keys."""
    cors: Annotated[tuple[Annotated[str, lowercase], ...], one_or_more] = ()
    """The origins whose pages may call the gateway."""
    max_body: Size = Field(256 << 20, validate_default=True)
    """The largest body, also after decompression."""
    max_connections: Count = 10_000
    """The most connections open at once."""
    read_timeout: Duration = 30
    """The time over which a slow sender's rate is averaged."""
    memory_budget: Size | None = None
    """For all workers together. On-demand models are unloaded to keep to it."""
    watch: bool = True
    """Reload when files change."""

    @model_validator(mode="after")
    def _closed_by_default(self) -> ServerConfig:
        if self.auth is None and not _is_loopback(self.host):
            raise ValueError(
                f"listening on {self.host} lets other machines in: set `server.auth` to `{{keys: [...]}}`, "
                "or to `none` (--auth none) to serve without keys"
            )
        return self

    @property
    def keys(self) -> tuple[KeyConfig, ...]:
        return self.auth.keys if self.auth else ()

    def all_listeners(self) -> list[ListenerConfig]:
        grpc = [] if self.grpc_port is None else [ListenerConfig(port=self.grpc_port, protocol="grpc")]
        return [ListenerConfig(port=self.port), *grpc, *self.listeners]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
