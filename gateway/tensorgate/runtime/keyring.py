"""The keys that are valid just now.

They follow the config and its files of keys on their own, so that revoking one waits for no model to load,
and for no typo to be mended.
"""

import asyncio
import logging
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from tensorgate.config.document import VARIABLE, Document
from tensorgate.config.server import AuthConfig, KeyConfig, Keys, ServerConfig
from tensorgate.contract.textfiles import read_text
from tensorgate.observe.logs import keep_secret
from tensorgate.runtime.config_source import ConfigSource

log = logging.getLogger(__name__)

POLL_SECONDS = 0.4

Entries = dict[bool, tuple[KeyConfig, ...]]
"""A config's entries for keys: those of `admin_keys` under True, and those of `auth` under False."""


class Key(NamedTuple):
    secret: str
    is_admin: bool
    models: tuple[str, ...] | None
    rate: float | None


class Keyring:
    def __init__(self, source: ConfigSource, server: ServerConfig) -> None:
        self.is_open = not server.keys
        """Requests need no key. It is never inferred from there being no valid one."""
        self.takes_new_keys = False
        """A valid config on disk grants its keys at once. Otherwise it only revokes, until it is reloaded."""
        self.on_change: list[Callable[[], None]] = []
        self._source = source
        self._accepted = _entries_of(server)
        """The entries of the last valid config."""
        self._entries = self._accepted
        """What the file on disk has left of those."""
        self._stated = dict(self._accepted)
        """Each list as it was when it could last be made out, in a valid config or not."""
        self._text: str | None = None
        self._valid_text = _read_config(source.file)
        self._faults: set[str] = set()
        self.keys = self._last_read = self._read_keys()
        # A thread of its own, since loads can keep the shared ones busy for minutes.
        self._thread = ThreadPoolExecutor(1, "keyring")
        self._turn = asyncio.Lock()

    async def follow(self) -> None:
        with self._thread:
            while True:
                await asyncio.sleep(POLL_SECONDS)
                async with self._turn:
                    found = await self._read()
                    # An editor may empty a file before it writes it, so a key must be missing twice.
                    present = {key[:2] for key in found}
                    self._publish(
                        [*found, *(key for key in self._last_read if key[:2] not in present)], self.is_open
                    )
                    self._last_read = found

    async def accept(self, server: ServerConfig) -> None:
        """Takes the keys of a config that has loaded, less any that have left the file meanwhile."""
        async with self._turn:
            self._accepted = self._entries = _entries_of(server)
            self._text = None
            self._last_read = await self._read()
            self._publish(self._last_read, not server.keys and (self.is_open or server.auth is not None))

    def replace(self, keys: list[Key]) -> None:
        """Takes the keys that another machine follows."""
        keep_secret(key.secret for key in keys)
        self._publish(keys, may_be_open=False)

    async def _read(self) -> list[Key]:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._read_all)
        except Exception:
            log.exception("cannot read the keys, so none is valid")
            self._text = None
            return []

    def _publish(self, keys: list[Key], may_be_open: bool) -> None:
        is_open = may_be_open and not self._accepted[False]
        if (keys, is_open) != (self.keys, self.is_open):
            self.keys, self.is_open = keys, is_open
            log.info("keys: %s", "none is needed" if is_open else f"{len(keys)} are valid now")
            for callback in self.on_change:
                callback()

    def _read_all(self) -> list[Key]:
        if self._source.file and (text := _read_config(self._source.file)) != self._text:
            self._text = text
            document, config = self._source.peek()
            if config is not None:
                self._valid_text = text
                if self.takes_new_keys:
                    self._accepted = _entries_of(config.server)
            self._entries = {
                is_admin: self._remaining(is_admin, _stated(document, is_admin), text)
                for is_admin in (False, True)
            }
        return self._read_keys()

    def _remaining(
        self, is_admin: bool, stated: tuple[KeyConfig, ...] | None, text: str
    ) -> tuple[KeyConfig, ...]:
        """Returns the entries that a refused config leaves. It adds none: a key's limits may be mistyped."""
        entries = self._accepted[is_admin]
        if stated is None:
            entries = tuple(
                e for e in entries if _mentions(text, e) >= max(_mentions(self._valid_text, e), 1)
            )
        else:
            self._stated[is_admin] = stated
        latest = {(entry.key, entry.file): entry for entry in reversed(self._stated[is_admin])}
        return tuple(
            entry if entry in self._stated[is_admin] else _narrower(entry, latest[entry.key, entry.file])
            for entry in entries
            if (entry.key, entry.file) in latest
        )

    def _read_keys(self) -> list[Key]:
        keys: list[Key] = []
        faults = set()
        for is_admin, entries in self._entries.items():
            for entry in entries:
                secrets, fault = entry.read()
                keys += [Key(secret, is_admin, entry.models, entry.rate) for secret in secrets]
                if fault or not secrets:
                    faults.add(fault or f"{entry.file} holds no key")
        keep_secret(key.secret for key in keys)
        for fault in faults - self._faults:
            log.warning("keys: %s, so that grants nothing", fault)
        self._faults = faults
        return keys


def _entries_of(server: ServerConfig) -> Entries:
    return {False: server.keys, True: server.admin_keys}


def _stated(document: Document | None, is_admin: bool) -> tuple[KeyConfig, ...] | None:
    """Reads one list of keys from a config that may be faulty elsewhere, or returns None if it cannot."""
    if document is None:
        return None
    context = {"base": document.base, "is_running": True}
    with suppress(LookupError, TypeError, ValueError):
        server: Any = document.data["server"]
        if is_admin:
            return TypeAdapter(Keys).validate_python(server["admin_keys"], context=context)
        return AuthConfig.model_validate(server["auth"], context=context).keys
    return None


def _narrower(entry: KeyConfig, other: KeyConfig) -> KeyConfig:
    models = other.models if entry.models is None else entry.models
    if models is not None and other.models is not None:
        models = tuple(name for name in models if name in other.models)
    rate = min(filter(None, (entry.rate, other.rate)), default=None)
    return entry.model_copy(update={"models": models, "rate": rate})


def _read_config(file: Path | None) -> str:
    with suppress(OSError, ValueError):
        return read_text(file) if file else ""
    return ""


def _mentions(text: str, entry: KeyConfig) -> int:
    """Returns how often a config that does not parse still has this key or file, outside its comments."""
    text = VARIABLE.sub(lambda name: os.environ.get(name[1], ""), re.sub(r"(?m)(^|\s)#.*", "", text))
    word = re.escape(entry.key or Path(entry.file or "").name)
    return len(re.findall(rf"""(?<![^\s'"\[{{,/\\]){word}(?![^\s'"\]}},])""", text))
