"""A worker's life: answer the gateway's calls, one at a time, until it hangs up."""

from __future__ import annotations

import faulthandler
import os
import pkgutil
import select
import signal
import socket
import threading
import time
import traceback
from dataclasses import dataclass
from typing import Any

from tensorgate.errors import GatewayError, Key, LoadError, ModelFailed, OutOfMemory, Refusal
from tensorgate.records import Record
from tensorgate.worker.channel import Channel
from tensorgate.worker.host import ModelHost
from tensorgate.worker.parent_death import end_with_parent


@dataclass
class CallFailed(Record):
    """The result of a call that raised."""

    refusal: Refusal
    traceback: str = ""
    missing_module: str | None = None


@dataclass
class LoadFailed(Record):
    """The result of a call that raised `LoadError`."""

    message: str
    key: Key
    missing_module: str | None


def serve(service_name: str, descriptors: list[int], parent: int) -> None:
    """Answers calls. Each names a method of the service, and gives its arguments."""
    end_with_parent(parent)
    faulthandler.enable()
    _outlast_signals()
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    channel = Channel(socket.socket(fileno=descriptors[0]), descriptors[1:], is_worker=True)
    service = pkgutil.resolve_name(service_name)()
    poller = select.poll()
    poller.register(channel.connection, select.POLLIN)
    try:
        while True:
            method, arguments, busy_wait = channel.receive()
            _answer(channel, service, method, arguments)
            del arguments
            until = time.perf_counter() + busy_wait
            while time.perf_counter() < until and not poller.poll(0):
                os.sched_yield()
    except (EOFError, ConnectionError):
        pass


def _outlast_signals() -> None:
    """Ignores the signals that a service manager sends to every process, so that the gateway can drain.

    A child that the model forks gets the usual handlers back, so that it can be terminated.
    """
    usual: dict[signal.Signals, Any] = {
        signal.SIGINT: signal.default_int_handler,
        signal.SIGTERM: signal.SIG_DFL,
    }
    forking = threading.local()

    def ignore(*_: object) -> None:
        pass

    def hold() -> None:  # a signal that reached the child before its handlers are back would be lost
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, usual)

    def release() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def restore() -> None:
        for number, handler in usual.items():
            if signal.getsignal(number) is ignore:
                signal.signal(number, handler)
        release()

    for number in usual:
        signal.signal(number, ignore)
    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=restore)


def _answer(channel: Channel, service: Any, method: str, arguments: list[Any]) -> None:
    started = time.perf_counter()
    try:
        result = getattr(service, method)(*arguments)
        channel.send([result, time.perf_counter() - started, getattr(service, "model_seconds", 0)])
    except Exception as error:
        channel.send([_as_result(error), 0, 0])


def _as_result(error: Exception) -> CallFailed | LoadFailed:
    if isinstance(error, LoadError):
        if error.__cause__:
            traceback.print_exception(error.__cause__)
        return LoadFailed(str(error), error.key, _missing_module(error))
    if isinstance(error, GatewayError):
        return CallFailed(Refusal.of(error))
    if isinstance(error, MemoryError) and not _is_from_runner(error):
        return CallFailed(Refusal.of(OutOfMemory()))
    # The exception's own text may hold a path or a tensor, so only the log gets it.
    subject = "the model" if _is_from_runner(error) else "the gateway's worker"
    summary = ModelFailed(f"{subject} raised {type(error).__name__}; the gateway's log has the details")
    return CallFailed(Refusal.of(summary), traceback.format_exc()[-4000:], _missing_module(error))


def _is_from_runner(error: Exception) -> bool:
    return any(
        frame.f_code is ModelHost.run_model.__code__ for frame, _ in traceback.walk_tb(error.__traceback__)
    )


def _missing_module(error: BaseException | None) -> str | None:
    while error is not None and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__
    return None if error is None else error.name
