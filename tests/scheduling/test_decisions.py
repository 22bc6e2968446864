"""Queueing, batch sizes and retries, each by itself."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.simulation import Machine, Model, Request, SimulatedClock
from tensorgate.errors import BadValue, ClientLeft, ModelFailed, RowsMixed, TimedOut, WorkerDied
from tensorgate.runtime.scheduling.batch_sizing import BatchPolicy, BatchSizer
from tensorgate.runtime.scheduling.queue import Job, JobQueue
from tensorgate.runtime.scheduling.retries import final_error, rerun_size
from tensorgate.tensors.batches import BatchBudget

JOBS = st.lists(
    st.tuples(st.integers(0, 2), st.integers(1, 9), st.integers(0, 50), st.booleans()), max_size=40
)


@given(JOBS, st.integers(1, 12), st.integers(0, 12), st.booleans())
def test_each_queued_job_leaves_once_in_a_batch_that_fits(specs, count, max_rows, newest_first):
    clock, queue, taken = SimulatedClock(), JobQueue(), []
    jobs = [Job(Request(clock, patience=-1 if gone else 1), *fields) for *fields, gone in specs]
    for job in jobs:
        queue.add([job])
    while queue.count:
        batch = queue.take(count, BatchBudget(max_rows, 100), newest_first)
        assert len(batch) <= count
        assert len({job.group for job in batch}) <= 1
        assert len(batch) <= 1 or (
            sum(j.rows for j in batch) <= max_rows and sum(j.size for j in batch) <= 100
        )
        taken += batch
    assert (queue.size, queue.groups) == (0, {})
    for job in jobs:
        assert (taken.count(job), list(map(type, job.reply_to.replies))) == (
            (0, [ClientLeft]) if job.reply_to.gone else (1, [])
        )


def test_groups_take_turns_and_keep_their_own_order():
    queue, clock = JobQueue(), SimulatedClock()
    for number, group in enumerate("aaaaabbc"):
        queue.add([Job(Request(clock), group, 1, number)])
    batches = [[job.size for job in queue.take(2, BatchBudget(8))] for _ in range(5)]
    assert batches == [[0, 1], [5, 6], [7], [2, 3], [4]]


def test_the_time_in_the_queue_is_summed_over_jobs():
    queue = JobQueue((clock := SimulatedClock()).now)
    for _ in range(3):
        queue.add([Job(Request(clock), 0, 1, 0)])
        clock.run(1)
    queue.take(3, BatchBudget(8))
    assert (queue.pop_waited_seconds(), queue.pop_waited_seconds()) == (3 + 2 + 1, 0)


@pytest.mark.parametrize(
    ("seconds_each", "waiting", "idle", "expected"),
    [
        (1e-5, 40, 1, 40),
        (1e-5, 100, 1, 64),
        (1e-5, 40, 2, 20),
        (2e-3, 40, 1, 32),
        (0.02, 40, 1, 4),
        (5, 40, 1, 1),
        (None, 40, 1, 1),
    ],
    ids=[
        "all",
        "the most",
        "shared",
        "a power of two",
        "slow",
        "huge",
        "untimed",
    ],
)
def test_batch_sizes(seconds_each, waiting, idle, expected):
    sizer = BatchSizer(BatchPolicy(30, True, max_rows=64, max_seconds=0.1))
    if seconds_each:
        sizer.learn("group", seconds_each)
    assert sizer.for_idle_worker([Job(SimpleNamespace(), "group", 1, 100)] * waiting, idle) == expected


@pytest.mark.parametrize(
    ("error", "jobs", "after_death", "size"),
    [
        (ModelFailed(), 9, False, 5),
        (BadValue(), 2, False, 1),
        (ModelFailed(), 1, False, 0),
        (TimedOut(), 9, False, 1),
        (TimedOut(), 1, False, 0),
        (WorkerDied(), 9, False, 1),
        (WorkerDied(), 1, False, 1),
        (WorkerDied(), 1, True, 0),
        (RowsMixed(), 9, False, 1),
    ],
)
def test_reruns(error, jobs, after_death, size):
    assert rerun_size(error, jobs, after_death) == size


def test_a_refusal_is_told_only_to_the_request_that_it_is_about():
    assert str(final_error(BadValue("17 is too much"), 1, "m")) == "17 is too much"
    assert "17" not in str(final_error(BadValue("17 is too much"), 2, "m"))
    assert final_error(RowsMixed(), 2, "m").code == "model_failed"


def test_max_wait_holds_a_lone_request_but_not_a_full_batch():
    model = Model(machine := Machine(1), 1e-4, max_wait=0.05, max_rows=4, max_seconds=0)
    lone = model.send()
    machine.clock.run(1)
    full = [model.send() for _ in range(4)]
    machine.clock.run(1)
    assert lone.seconds == pytest.approx(0.05, abs=0.001)
    assert [request.seconds for request in full] == pytest.approx([0.0005] * 4)


def test_where_clients_give_up_the_newest_are_answered_in_time():
    model = Model(machine := Machine(1), 0.01, max_rows=4)
    model.send_at_random(500, 10, lambda: {"patience": 0.5})
    machine.clock.run(12)
    in_time = sum(request.replies == ["outputs"] and request.seconds < 0.5 for request in model.requests)
    assert in_time > 0.9 * 10 / 0.01
