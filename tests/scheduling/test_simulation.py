"""The scheduler's invariants, on seeded traffic and on machines of several sizes."""

from itertools import pairwise

import pytest

from support.simulation import LOAD_SECONDS, Machine, Model
from tensorgate.errors import ClientLeft, ModelFailed, Overloaded, WorkerDied
from tensorgate.limits import MAX_QUEUED
from tensorgate.runtime.scheduling.scaling import Allocation

every_machine = pytest.mark.parametrize("cores", [2, 16, 64])


def answered_since(model, start):
    return sum(r.replies == ["outputs"] and r.sent + r.seconds > start for r in model.requests)


@pytest.mark.parametrize("seed", range(24))
def test_each_request_gets_one_reply_and_only_a_faulty_one_fails(seed):
    machine = Machine([2, 16, 64][seed % 3], seed)
    rng = machine.random
    policy = {
        "retry": seed % 4 > 0,
        "max_rows": rng.choice([0, 4, 32]),
        "max_wait": rng.choice([0, 0, 0.005]),
    }
    model = Model(machine, rng.choice([1e-5, 5e-4, 4e-3]), **policy)

    def request():
        fault = rng.choices([None, "raise", "kill"], [500, 10, 1])[0]
        patience = rng.choice([float("inf")] * 3 + [0.02])
        return {
            "group": rng.randrange(3),
            "rows": rng.choice([1, 1, 3]),
            "fault": fault,
            "patience": patience,
        }

    model.send_at_random(rng.choice([30, 300]), 5, request)
    machine.clock.run(90)
    assert model.batcher.is_idle
    for sent in model.requests:
        (reply,) = sent.replies
        if isinstance(reply, ClientLeft):
            assert sent.seconds > sent.patience
        elif sent.fault or model.policy.retry:
            expected = {None: str, "raise": ModelFailed, "kill": WorkerDied}[sent.fault]
            assert isinstance(reply, expected) or (not model.policy.retry and isinstance(reply, WorkerDied))
        assert model.policy.retry or sent.runs <= 1
    for batch in model.batches:
        assert len({job.group for job in batch}) == 1
        assert len(batch) == 1 or sum(job.rows for job in batch) <= model.policy.max_rows


@every_machine
def test_a_rare_shape_does_not_starve_behind_a_flood(cores):
    model = Model(machine := Machine(cores), 5e-3, most=Allocation(2, 1))
    model.keep_busy(2000, 20)
    model.send_at_random(5, 20, lambda: {"group": "rare"})
    machine.clock.run(40)
    rare = [job.reply_to for batch in model.batches for job in batch if job.group == "rare"]
    assert len(rare) > 50
    assert max(request.seconds for request in rare) < 0.3
    assert max(request.seconds for request in model.requests) > 3


@pytest.mark.parametrize(("per_row", "most_queued"), [(1e-3, MAX_QUEUED), (0.1, 5 / 0.1 + 64)])
def test_under_overload_the_queue_is_bounded_and_the_worker_stays_busy(per_row, most_queued):
    model = Model(machine := Machine(1), per_row, timeout=5)
    model.send_at_random(3 / per_row, 10)
    machine.clock.run(10)
    assert model.longest_queue <= most_queued
    assert any(isinstance(reply, Overloaded) for request in model.requests for reply in request.replies)
    assert answered_since(model, 0) > 0.9 * 10 / per_row


@every_machine
def test_a_crowd_gets_a_replica_for_nearly_every_core_and_they_retire_after_it(cores):
    model = Model(machine := Machine(cores), 0.05)
    ramp = 3 + 2 * cores * LOAD_SECONDS
    model.keep_busy(8 * cores, ramp + 10)
    machine.clock.run(ramp + 10)
    assert model.allocation.threads == 1
    assert 0.9 * cores <= model.allocation.replicas <= cores
    assert answered_since(model, ramp) > 0.85 * cores * 10 / 0.05
    assert [time for time, _ in model.history if time > ramp] == []
    machine.clock.run(90)
    assert model.allocation.replicas == 1


@every_machine
@pytest.mark.parametrize(("per_row", "useful"), [(1e-4, 1), (0.02, 6), (0.5, 16)])
def test_a_lone_client_gets_as_many_threads_as_pay(cores, per_row, useful):
    model = Model(machine := Machine(cores), per_row)
    model.keep_busy(1, seconds := 4 + 40 * per_row)
    machine.clock.run(seconds)
    assert model.allocation == (1, min(cores, useful))
    assert len(model.history) <= 1


@every_machine
def test_threads_give_way_to_replicas_and_come_back(cores):
    model, seen = Model(machine := Machine(cores), 0.02), []
    for clients, seconds in ((1, 5), (32, 10), (1, 90)):
        model.keep_busy(clients, seconds)
        machine.clock.run(seconds)
        seen.append(model.allocation)
    assert seen[0] == seen[2] == (1, min(cores, 6))
    assert seen[1].replicas > 1 == seen[1].threads


@every_machine
@pytest.mark.parametrize("load", [0.05, 0.3, 0.45, 0.6, 0.8, 1.5])
@pytest.mark.parametrize("seed", range(2))
def test_steady_traffic_causes_no_flapping(cores, load, seed):
    model = Model(machine := Machine(cores, seed), 0.04)
    model.send_at_random(load / 0.04, 300)
    machine.clock.run(300)
    settled = [time for time, _ in model.history if time > 60]
    assert len(settled) <= 12
    assert all(later - earlier > 1 for earlier, later in pairwise(settled[::2]))


@every_machine
def test_busy_models_share_the_cores_without_oversubscribing_them(cores):
    machine = Machine(cores)
    models = [Model(machine, 0.05) for _ in range(2)]
    for model in models:
        model.keep_busy(8 * cores, seconds := 10 + 2 * cores * LOAD_SECONDS)
    machine.clock.run(seconds)
    threads = [model.allocation.replicas * model.allocation.threads for model in models]
    assert 0.85 * cores <= sum(threads) <= cores + 1
    assert min(threads) >= cores // 3


def test_no_replica_is_added_without_a_spare_core_or_memory():
    for gateway_cores, has_memory, replicas in ((0.05, True, 2), (1, True, 1), (0.05, False, 1)):
        model = Model(machine := Machine(2), 0.05)
        machine.gateway_cores, model.has_memory_to_grow = gateway_cores, lambda has=has_memory: has
        model.keep_busy(32, 10)
        machine.clock.run(10)
        assert model.allocation.replicas == replicas


def test_the_configs_bounds_hold():
    model = Model(machine := Machine(16), 0.05, most=Allocation(3, 2))
    for clients in (1, 64, 1):
        model.keep_busy(clients, 10)
        machine.clock.run(10)
    replicas, threads = zip(*(allocation for _, allocation in model.history), strict=True)
    assert (max(replicas), max(threads)) == (3, 2)
