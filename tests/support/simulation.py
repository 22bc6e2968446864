"""The real scheduler on simulated workers, cores and time. Nothing here starts a process or sleeps."""

import heapq
import itertools
import random
from dataclasses import dataclass, field

from tensorgate import tuning
from tensorgate.errors import ModelFailed, WorkerDied
from tensorgate.runtime.processes.worker_process import NotStarted
from tensorgate.runtime.scheduling.autoscaler import ScaledModel
from tensorgate.runtime.scheduling.batch_sizing import BatchPolicy
from tensorgate.runtime.scheduling.batcher import Batcher
from tensorgate.runtime.scheduling.queue import Job
from tensorgate.runtime.scheduling.scaling import Allocation, Scaler, ScalingState
from tensorgate.runtime.stats import ModelStats

LOAD_SECONDS = 0.5


class SimulatedClock:
    def __init__(self):
        self.time, self._events, self._order = 0.0, [], itertools.count()

    def now(self):
        return self.time

    def call_later(self, seconds, callback):
        heapq.heappush(self._events, (self.time + seconds, next(self._order), callback))

    def run(self, seconds):
        end = self.time + seconds
        while self._events and self._events[0][0] <= end:
            self.time, _, callback = heapq.heappop(self._events)
            callback()
        self.time = end


@dataclass(eq=False)
class Request:
    """A `ReplyTo` that keeps every reply. Its `fault` is what it does to a worker: raise or kill."""

    clock: SimulatedClock
    fault: str | None = None
    patience: float = float("inf")
    then: object = None
    replies: list = field(default_factory=list)
    runs: int = 0

    def __post_init__(self):
        self.sent = self.clock.time

    @property
    def gone(self):
        return self.clock.time > self.sent + self.patience

    def reject(self, outcome):
        self.replies.append(outcome)
        self.seconds = self.clock.time - self.sent
        if self.then:
            self.clock.call_later(1e-4, self.then)


class SimulatedWorker:
    def __init__(self, model):
        self.model, self.alive, self.calls = model, True, []

    @property
    def is_busy(self):
        return bool(self.calls)

    def call(self, method, jobs, done, timeout, busy_wait):
        self.calls.append((jobs, done))
        assert len(self.calls) <= 2
        if len(self.calls) == 1:
            self._begin()

    def _begin(self):
        model, machine, (jobs, _) = self.model, self.model.machine, self.calls[0]
        model.batches.append(jobs)
        threads = model.pool.threads
        machine.busy_threads += threads
        work = model.fixed + model.per_row * sum(job.rows for job in jobs)
        seconds = work / threads**model.thread_gain * max(1, machine.busy_threads / machine.cores)
        machine.clock.call_later(seconds, lambda: self._end(seconds, threads))

    def _end(self, seconds, threads):
        self.model.machine.busy_threads -= threads
        (jobs, done), self.seconds = self.calls.pop(0), seconds
        faults = {job.reply_to.fault for job in jobs}
        for job in jobs:
            job.reply_to.runs += 1
        if "kill" in faults:
            self.alive, waiting, self.calls = False, self.calls, []
            self.model.pool.replace(self)
            done(WorkerDied())
            for _, later in waiting:
                later(NotStarted())
            return
        if self.calls:
            self._begin()
        done(ModelFailed() if "raise" in faults else "outputs")


class SimulatedPool:
    failure = None

    def __init__(self, model):
        self.model, self.size, self.threads = model, 1, 1
        self.workers = [SimulatedWorker(model)]
        self.idle = list(self.workers)

    def is_claimed(self, worker):
        return False

    def release(self, worker, succeeded=False):
        if worker.alive and not worker.is_busy:
            self.idle.append(worker)
        self.on_change()

    def enlist(self):
        self.workers.append(worker := SimulatedWorker(self.model))
        self.release(worker)

    def replace(self, worker):
        self.workers.remove(worker)
        self.model.machine.clock.call_later(LOAD_SECONDS, self.enlist)


class Model(ScaledModel):
    """A run takes `fixed + rows * per_row` seconds, divided by `threads ** thread_gain`."""

    def __init__(self, machine, per_row, fixed=1e-4, thread_gain=0.8, most=None, **policy):
        self.machine, self.per_row, self.fixed, self.thread_gain = machine, per_row, fixed, thread_gain
        self.name, self.stats, self.pool = "model", ModelStats(), SimulatedPool(self)
        self.policy = BatchPolicy(
            **{"timeout": 30, "retry": True, "max_rows": 8, "max_seconds": 0.1, **policy}
        )
        self.batcher = Batcher(self.pool, self, machine.clock)
        self.state = ScalingState(Allocation(1, 1), most or Allocation(machine.cores, machine.cores))
        self.changes, self.history, self.requests, self.batches, self.longest_queue = [], [], [], [], 0
        self.has_memory_to_grow = lambda: True
        machine.models.append(self)

    @property
    def allocation(self):
        return Allocation(self.pool.size, self.pool.threads)

    def call_for(self, jobs):
        return "predict", jobs

    def deliver(self, jobs, result, worker):
        self.stats.model_seconds += worker.seconds * len(jobs)
        for job in jobs:
            job.reply_to.reject(result)

    def send(self, group=0, rows=1, **request):
        self.requests.append(sent := Request(self.machine.clock, **request))
        if refusal := self.batcher.refusal():
            sent.reject(refusal)
        else:
            self.batcher.add([Job(sent, group, rows, 1000 * rows)])
        self.longest_queue = max(self.longest_queue, self.batcher.queue.count)
        return sent

    def keep_busy(self, clients, seconds):
        """Each client sends its next request as soon as it has an answer."""
        until = self.machine.clock.time + seconds

        def send():
            if self.machine.clock.time < until:
                self.send(then=send)

        for _ in range(clients):
            send()

    def send_at_random(self, rate, seconds, request=dict):
        at, rng = 0, self.machine.random
        while (at := at + rng.expovariate(rate)) < seconds:
            self.machine.clock.call_later(at, lambda: self.send(**request()))

    def change_to(self, wanted):
        pool = self.pool
        self.history.append((self.machine.clock.time, wanted))
        pool.threads = wanted.threads
        if wanted.replicas > pool.size:
            self.changes.append(wanted)
            self.machine.clock.call_later(LOAD_SECONDS, self._grown)
        elif wanted.replicas < pool.size and pool.idle:
            pool.size -= 1
            pool.workers.remove(pool.idle.pop())

    def _grown(self):
        self.changes.clear()
        self.pool.size += 1
        self.pool.enlist()


class Machine:
    def __init__(self, cores, seed=0):
        self.cores, self.random, self.clock = cores, random.Random(seed), SimulatedClock()
        self.models, self.busy_threads, self.gateway_cores = [], 0, 0.05
        self._scaler, self._gateway_seconds = Scaler(cores, 0, 0), 0
        self.clock.call_later(tuning.SCALING_TICK_SECONDS, self._tick)

    def _tick(self):
        self._gateway_seconds += self.gateway_cores * tuning.SCALING_TICK_SECONDS
        snapshots = {model.state: model.snapshot() for model in self.models}
        wanted = self._scaler.decide(snapshots, self.clock.time, self._gateway_seconds)
        for model in (model for model in self.models if model.state in wanted):
            model.change_to(wanted[model.state])
        self.clock.call_later(tuning.SCALING_TICK_SECONDS, self._tick)
