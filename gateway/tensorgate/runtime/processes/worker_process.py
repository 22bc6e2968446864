"""One worker process, from the gateway's side."""

import asyncio
import importlib.util
import json
import logging
import math
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorgate import tuning
from tensorgate.errors import GatewayError, LoadError, OutOfMemory, TimedOut, WorkerDied
from tensorgate.observe.logs import holds_secret, without_tensors
from tensorgate.runtime.processes.machine import is_stopped
from tensorgate.runtime.processes.worker_output import WorkerOutput
from tensorgate.worker import bootstrap
from tensorgate.worker.channel import Channel, create_memory
from tensorgate.worker.loop import CallFailed, LoadFailed

log = logging.getLogger(__name__)

Done = Callable[[Any], None]
"""Gets a call's result, or the exception that stands for it."""

_STOP_SECONDS = 2


class NotStarted(Exception):
    """The worker ended while the call waited behind another."""


@dataclass(frozen=True)
class Launch:
    """How a worker process is started. `service` is the class whose methods it serves."""

    label: str
    service: str
    environ: Mapping[str, str]
    python: str = sys.executable
    modules: Sequence[str] = ()
    """Import strings whose packages the worker takes from the gateway's installation."""
    log_level: int = logging.INFO
    advise: Callable[[str], str] | None = None
    """Says what to do about a module that the worker could not import."""

    def command(self, descriptors: list[int]) -> list[str]:
        names = {name.partition(":")[0].partition(".")[0] for name in (self.service, *self.modules)}
        packages = {name: _folder_of(name) for name in names}
        launch = {
            "service": self.service,
            "packages": packages,
            "descriptors": descriptors,
            "parent": os.getpid(),
        }
        isolated = [] if self.python == sys.executable else ["-I"]
        return [self.python, *isolated, "-u", bootstrap.__file__, json.dumps(launch)]


def _folder_of(name: str) -> str:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise LoadError(f"the backend's module '{name}' is not installed")
    return str(Path(spec.origin).parents[1 if spec.submodule_search_locations else 0])


class Worker(asyncio.SubprocessProtocol):
    """A process that runs one call at a time, and holds one more. A death or a hang is the call's error."""

    pid: int
    _transport: asyncio.SubprocessTransport

    def __init__(self, launch: Launch, channel: Channel) -> None:
        self._loop = asyncio.get_running_loop()
        self.alive = True
        self.is_on_trial = False
        """Its call has made-up inputs, so a failure is not worth the operator's attention."""
        self.seconds = self.model_seconds = 0.0
        """How long the process spent on its last successful call, and of that in its model."""
        self.call_began = time.monotonic()
        self.exited: asyncio.Future[str] = self._loop.create_future()
        self._launch = launch
        self._channel = channel
        self._done: Done | None = None
        self._prefetched: tuple[Done, float] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timeout = self._due = self._timer_due = math.inf
        self._output = WorkerOutput(launch.label, launch.log_level)
        self._loop.add_reader(channel.connection, self._receive)

    @classmethod
    async def spawn(cls, launch: Launch) -> Worker:
        ours, theirs = socket.socketpair()
        memory = create_memory()
        worker = cls(launch, Channel(ours, memory, is_worker=False))
        descriptors = [theirs.fileno(), *memory]
        try:
            await worker._loop.subprocess_exec(
                lambda: worker,
                *launch.command(descriptors),
                stdin=subprocess.DEVNULL,
                stderr=subprocess.STDOUT,
                pass_fds=descriptors,
                env=dict(launch.environ),
                start_new_session=True,  # Ctrl-C is for the gateway, and a group can be ended as one
            )
        except BaseException as error:
            worker._hang_up()
            if isinstance(error, OSError):
                raise LoadError(f"cannot run {launch.python}: {error.strerror}", ["environment"]) from None
            raise
        finally:
            theirs.close()
        return worker

    @property
    def is_busy(self) -> bool:
        return self._done is not None

    def call(
        self, method: str, arguments: Sequence[Any], done: Done, timeout: float, busy_wait: bool = False
    ) -> None:
        """Calls a method of the worker's service. With `busy_wait`, both sides poll for a moment."""
        is_behind = self.is_busy
        if is_behind:
            self._prefetched = done, timeout
        else:
            self._begin(done, timeout)
        if not self.alive:
            self._loop.call_soon(self.kill)
            return
        try:
            self._channel.send([method, arguments, busy_wait * tuning.BUSY_WAIT_SECONDS], is_behind)
            if busy_wait:
                self._busy_wait(done, time.perf_counter() + tuning.BUSY_WAIT_SECONDS)
        except OSError:
            self._loop.call_soon(self.kill)
        except MemoryError:
            self._loop.call_soon(self.kill, None if is_behind else OutOfMemory())

    async def ask(self, method: str, *arguments: Any, timeout: float) -> Any:
        future = self._loop.create_future()
        self.call(method, arguments, settle(future), timeout)
        return await future

    def kill(self, error: GatewayError | None = None) -> None:
        self._hang_up()
        if not self.exited.done():
            self._kill_group()
        prefetched, self._prefetched = self._prefetched, None
        self._finish(error or WorkerDied("the worker died"))
        if prefetched is not None:
            prefetched[0](NotStarted())

    async def stop(self) -> None:
        """Lets an idle process exit by itself, so that its exit handlers run."""
        if self._done is None:
            self._hang_up()
            await asyncio.wait([self.exited], timeout=_STOP_SECONDS)
        self.kill()
        await asyncio.wait([self.exited])

    def unmap_pages(self) -> None:
        if self.alive:
            self._channel.unmap_pages()

    def last_output(self) -> str:
        return self._output.last_lines()

    def _busy_wait(self, done: Done, until: float) -> None:
        if self._done is done and time.perf_counter() < until:
            os.sched_yield()
            self._loop.call_soon(self._busy_wait, done, until)

    def _receive(self) -> None:
        try:
            result, self.seconds, self.model_seconds = self._channel.receive()
        except MemoryError:
            self._finish(OutOfMemory())
            return
        except EOFError, OSError:
            # Wait for the exit status, unless the process closed its socket and lives on.
            self._hang_up()
            self._loop.call_later(_STOP_SECONDS, self.kill)
            return
        self._finish(self._as_exception(result) if isinstance(result, (CallFailed, LoadFailed)) else result)

    def _as_exception(self, failure: CallFailed | LoadFailed) -> Exception:
        advise, missing = self._launch.advise, failure.missing_module
        advice = advise(missing) if advise and missing else None
        if isinstance(failure, LoadFailed):
            message, key = failure.message, failure.key
            return LoadError(f"{message}; {advice}", ["environment"]) if advice else LoadError(message, key)
        if failure.traceback:
            text = "; ".join(filter(None, [without_tensors(failure.traceback.rstrip()), advice]))
            log.log(logging.DEBUG if self.is_on_trial else logging.ERROR, "[%s] %s", self._launch.label, text)
        return failure.refusal.as_error()

    def _begin(self, done: Done, timeout: float) -> None:
        self.call_began = time.monotonic()
        self._done, self._timeout, self._due = done, timeout, self.call_began + timeout
        # A timer for each call would cost a tenth of a quick one.
        if self._due < self._timer_due and self.alive:
            self._set_timer()

    def _finish(self, result: Any) -> None:
        done, self._done = self._done, None
        if self._prefetched is not None:
            self._begin(*self._prefetched)
            self._prefetched = None
        if done is not None:
            done(result)

    def _set_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer_due = self._due
        self._timer = self._loop.call_later(self._due - time.monotonic(), self._check_time)

    def _check_time(self) -> None:
        self._timer_due = math.inf
        if self._done is None:
            return
        if time.monotonic() < self._due:
            self._set_timer()
        else:  # a process that was stopped from outside says nothing about its request
            late = TimedOut(f"no answer within the timeout of {self._timeout:g} s")
            self.kill(None if is_stopped(self.pid) else late)

    def _hang_up(self) -> None:
        if self.alive:
            self.alive = False
            self._loop.remove_reader(self._channel.connection)
            self._channel.close()

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]
        self.pid = self._transport.get_pid()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._output.add(data)

    def process_exited(self) -> None:
        self._kill_group()  # whatever the model's code started
        self._hang_up()
        self._loop.call_later(0.02, self._report_exit)  # its last output may still be in the pipe

    def _report_exit(self) -> None:
        code = self._transport.get_returncode() or 0
        self._transport.close()
        if self._timer is not None:
            self._timer.cancel()
        self.exited.set_result(
            f"was killed by signal {-code} ({signal.strsignal(-code)})"
            if code < 0
            else f"exited with status {code}"
        )
        self.kill()


def settle(future: asyncio.Future[Any]) -> Done:
    """Returns a callback that passes a call's outcome to `future`."""

    def done(result: Any) -> None:
        if not future.done():
            (future.set_exception if isinstance(result, Exception) else future.set_result)(result)

    return done


def worker_environ(secrets: Sequence[str]) -> dict[str, str]:
    """Returns the gateway's environment without its keys."""
    return {name: value for name, value in os.environ.items() if not holds_secret(value, secrets)}


def thread_environ(threads: int) -> dict[str, str]:
    return dict.fromkeys(
        ("RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(threads)
    )
