"""How the valid keys get from the command, which follows their files, to every ingress.

They lie in Ray's key-value store, so that an ingress that starts later never takes a revoked one.
"""

import asyncio
import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from anyio.from_thread import start_blocking_portal
from pydantic import TypeAdapter
from ray.exceptions import RayError
from ray.experimental.internal_kv import _internal_kv_del, _internal_kv_get, _internal_kv_put

from tensorgate.errors import summarize
from tensorgate.runtime.keyring import POLL_SECONDS, Key, Keyring

log = logging.getLogger(__name__)

_KEYS = TypeAdapter(list[Key])


@dataclass(frozen=True)
class SharedKeys:
    name: str
    """The key of their entry in Ray's store."""

    def write(self, keys: list[Key]) -> None:
        _internal_kv_put(self.name, _KEYS.dump_json(keys))

    async def read(self) -> list[Key]:
        return _KEYS.validate_json(await asyncio.to_thread(_internal_kv_get, self.name) or b"[]")

    async def follow(self, keyring: Keyring) -> None:
        """Keeps an ingress's keyring up to date. While Ray's head is away, the last keys hold."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                keyring.replace(await self.read())
            except RayError as error:
                log.warning("cannot ask Ray for the keys: %s", summarize(error))


@contextmanager
def sharing(keyring: Keyring) -> Iterator[SharedKeys | None]:
    """Follows the keys in a thread, since deploying blocks this one. Gives None if no key is needed."""
    if keyring.is_open:
        yield None
        return
    shared = SharedKeys(f"tensorgate/keys/{uuid.uuid4()}")
    shared.write(keyring.keys)
    keyring.on_change.append(lambda: shared.write(keyring.keys))
    try:
        with start_blocking_portal() as thread:
            following = thread.start_task_soon(keyring.follow)
            yield shared
            following.cancel()
    finally:
        _internal_kv_del(shared.name)
