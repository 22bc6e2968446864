"""Sharing out the cores: threads while requests come one at a time, and replicas while they queue.

These are plain decisions on snapshots and the time. `autoscaler.py` takes the snapshots and acts.
"""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorgate import tuning


class Allocation(NamedTuple):
    replicas: int
    threads: int


class ModelSnapshot(NamedTuple):
    """A model at one moment. Its counts and seconds are totals since it was loaded."""

    allocation: Allocation
    runs: int = 0
    crowded_runs: int = 0
    busy_seconds: float = 0
    model_seconds: float = 0
    is_running: bool = False
    has_queue: bool = False
    is_changing: bool = False
    has_memory_to_grow: bool = True


@dataclass(eq=False)
class ScalingState:
    """What is remembered of one model between ticks. A setting that the config fixes has equal bounds."""

    least: Allocation
    most: Allocation
    last: ModelSnapshot = field(default_factory=lambda: ModelSnapshot(Allocation(1, 1)))
    load: float = 0
    """How many of its workers are busy, smoothed."""
    lone_seconds: float = 0
    """What a lone request has lately cost the model on one thread."""
    crowded_for: float = 0
    """For how long requests have queued. It is negative while they have come singly."""
    last_crowded: float = 0
    last_used: float = -math.inf

    def observe(self, snapshot: ModelSnapshot, now: float, elapsed: float) -> None:
        before, self.last = self.last, snapshot
        runs, crowded_runs = snapshot.runs - before.runs, snapshot.crowded_runs - before.crowded_runs
        self.load += ((snapshot.busy_seconds - before.busy_seconds) / elapsed - self.load) * tuning.SMOOTHING
        if runs or snapshot.is_running:
            self.last_used = now
        spent = snapshot.model_seconds - before.model_seconds
        if runs and spent and not crowded_runs and snapshot.allocation.threads == 1:
            # It rises slowly, since the first run at a shape is slow.
            self.lone_seconds = min(spent / runs, 1.5 * self.lone_seconds or math.inf)
        if crowded_runs * 2 > runs or snapshot.has_queue:
            self.crowded_for, self.last_crowded = max(self.crowded_for, 0) + elapsed, now
        elif runs:
            self.crowded_for = min(self.crowded_for, 0) - elapsed


class Scaler:
    """Decides, at each tick, how many workers and threads the models of one machine get."""

    def __init__(self, cores: int, now: float, gateway_seconds: float) -> None:
        self._cores = cores
        self._busy_cores = self._busy_seconds = 0.0
        self._gateway_seconds = gateway_seconds
        self._history = deque([(now, 0.0)], int(tuning.QUIET_SECONDS / tuning.SCALING_TICK_SECONDS))
        """The time of each of the last ticks, and how long all workers had been busy by then."""

    def decide(
        self, snapshots: Mapping[ScalingState, ModelSnapshot], now: float, gateway_seconds: float
    ) -> dict[ScalingState, Allocation]:
        """Returns the allocations that should change. `gateway_seconds` is the gateway's own CPU time."""
        elapsed = now - self._history[-1][0]
        busy = sum(snapshot.busy_seconds - state.last.busy_seconds for state, snapshot in snapshots.items())
        used = busy + tuning.GATEWAY_OVERHEAD * (gateway_seconds - self._gateway_seconds)
        self._busy_cores += (used / elapsed - self._busy_cores) * tuning.SMOOTHING
        self._busy_seconds, self._gateway_seconds = self._busy_seconds + busy, gateway_seconds
        self._history.append((now, self._busy_seconds))
        for state, snapshot in snapshots.items():
            state.observe(snapshot, now, elapsed)
        active = [state for state in snapshots if now - state.last_used < tuning.ACTIVE_SECONDS]
        # The stages of a lone request take turns, so each of them can have every core.
        since, busy_before = self._history[0]
        runs_at_once = round((self._busy_seconds - busy_before) / (now - since))
        cores_each = max(1, self._cores // max(1, min(len(active), runs_at_once)))
        changes: dict[ScalingState, Allocation] = {}
        # One model grows at a time, so the smallest goes first.
        settled = (state for state in snapshots if not state.last.is_changing)
        for state in sorted(settled, key=lambda state: state.last.allocation):
            may_grow = len(active) == 1 or (
                state.crowded_for >= tuning.SETTLE_SECONDS
                and not any(other.last.is_changing or other in changes for other in active)
            )
            if (wanted := self._allocate(state, now, cores_each, may_grow)) != state.last.allocation:
                changes[state] = wanted
        return changes

    def _allocate(self, state: ScalingState, now: float, cores: int, may_grow: bool) -> Allocation:
        (replicas, threads), least, most = state.last.allocation, state.least, state.most
        if state.crowded_for > tuning.CROWDED_SECONDS:
            replicas += may_grow and self._needs_replica(state)
            if not (replicas == 1 < most.replicas and state.crowded_for < tuning.SETTLE_SECONDS):
                # Beside the gateway's own work, a pool's threads wait for each other and lose to replicas.
                threads = cores // replicas if replicas == most.replicas else 1
        elif state.crowded_for < -tuning.QUIET_SECONDS:
            threads = cores
        if now - state.last_crowded > tuning.RETIRE_SECONDS and replicas > least.replicas:
            replicas -= 1
        useful = min(int(state.lone_seconds / tuning.SECONDS_PER_THREAD), self._cores, tuning.MAX_THREADS)
        return Allocation(replicas, min(max(min(threads, useful), least.threads), most.threads))

    def _needs_replica(self, state: ScalingState) -> bool:
        snapshot, replicas = state.last, state.last.allocation.replicas
        is_long = snapshot.busy_seconds / max(snapshot.runs, 1) > tuning.LONG_RUN_SECONDS
        needed_cores = tuning.SPARE_CORES_FOR_LONG_RUNS if is_long else tuning.SPARE_CORES
        return (
            state.load > tuning.SATURATED * replicas
            and self._cores - self._busy_cores > needed_cores
            and replicas < state.most.replicas
            and snapshot.has_memory_to_grow
        )
