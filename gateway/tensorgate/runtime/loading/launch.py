"""How a model's workers are started."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from tensorgate.config.schema import ModelConfig
from tensorgate.plugin import Backend
from tensorgate.runner import ModelSource
from tensorgate.runtime.environments.interpreters import interpreter_for
from tensorgate.runtime.environments.missing_modules import advise
from tensorgate.runtime.processes.machine import usable_cores
from tensorgate.runtime.processes.worker_process import Launch, thread_environ
from tensorgate.worker.allocator import HUGE_PAGES


@dataclass(frozen=True)
class LaunchPlan:
    launch: Launch
    runner: str
    source: ModelSource


async def plan_launch(
    name: str, config: ModelConfig, backend: Backend, source: ModelSource, environ: Mapping[str, str]
) -> LaunchPlan:
    # A runner sets its framework's threads itself. Plain code has only the variables to go by.
    threads = config.threads or (usable_cores() // (config.replicas or 1) if backend.runs_plain_code else 1)
    launch = Launch(
        name,
        "tensorgate.worker.host:ModelHost",
        {
            **({} if backend.runs_plain_code else HUGE_PAGES),
            **backend.environ,
            **environ,
            **thread_environ(max(threads, 1)),
        },
        await interpreter_for(backend, source, config.environment),
        [backend.runner, *backend.builds_on],
        logging.INFO if backend.runs_plain_code else logging.DEBUG,
        partial(advise, backend, source, config.environment),
    )
    return LaunchPlan(launch, backend.runner, source)
