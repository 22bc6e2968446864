"""A busy worker is handed its next batch early, and nothing that befalls the first may harm the second."""

import asyncio

import numpy as np
import pytest
import uvloop

from models.plain import ABORT, HANG, RAISE
from support.gateway import plain
from tensorgate.config.document import Document
from tensorgate.errors import ModelFailed, TimedOut, WorkerDied
from tensorgate.interface.reader import ARRAYS
from tensorgate.runtime.config_source import ConfigSource
from tensorgate.runtime.gateway import Gateway
from tensorgate.runtime.requests import FutureReply


def serving(tmp_path, scenario, **settings):
    """Plain code is not timed at load, so the policy is told what a timed model's would be."""
    entry = plain("obey", ["batch", "width"], batch={"max_size": 2}, options={"pause": 0.02}, timeout="1s")
    document = Document("", tmp_path, {"models": {"model": entry | settings}})

    async def main():
        gateway = Gateway(ConfigSource(lambda: document))
        try:
            await gateway.load()
            batcher = gateway.catalog.models["model"].default.loaded.dispatcher.batcher
            batcher.policy.max_seconds = 10

            def send(order, width=4):
                reply = FutureReply()
                gateway.find("model").submit(ARRAYS, {"x": np.full((1, width), order, "f")}, reply)
                return reply.future

            await scenario(send, batcher)
        finally:
            await gateway.close()

    uvloop.run(main())


@pytest.mark.parametrize("guilty", [0, 1, 3], ids=["running", "prefetched", "waiting"])
@pytest.mark.parametrize(("order", "error"), [(RAISE, ModelFailed), (ABORT, WorkerDied), (HANG, TimedOut)])
def test_only_the_guilty_request_fails_wherever_it_stands(tmp_path, guilty, order, error):
    async def scenario(send, batcher):
        await send(1)
        futures = [send(order if place == guilty else place) for place in range(5)]
        assert (batcher.demand.running, batcher.queue.count) == (3, 2)
        replies = await asyncio.gather(*futures, return_exceptions=True)
        assert isinstance(replies.pop(guilty), error)
        assert [reply["y"][0, 0] for reply in replies] == [2 * n for n in range(5) if n != guilty]
        assert batcher.is_idle

    serving(tmp_path, scenario)


def test_two_calls_in_flight_keep_their_own_data_at_any_size(tmp_path):
    async def scenario(send, batcher):
        widths = [3, 100_000, 9_000_000]  # the last is past the memory that a channel keeps
        for width in widths:
            await send(1, width)
        asked = [(order, widths[order % 5 // 2]) for order in range(20)]
        for (order, width), reply in zip(
            asked, await asyncio.gather(*(send(*a) for a in asked)), strict=True
        ):
            assert reply["y"].shape == (1, width)
            assert (reply["y"] == 2 * order).all()

    serving(tmp_path, scenario, timeout="30s")


def test_a_model_with_side_effects_is_never_handed_a_batch_early(tmp_path):
    async def scenario(send, batcher):
        await send(1)
        futures = [send(order) for order in range(5)]
        assert (batcher.demand.running, batcher.queue.count) == (1, 4)
        await asyncio.gather(*futures)

    serving(tmp_path, scenario, retry=False)


def test_one_client_leaving_does_not_turn_the_queue_around(tmp_path):
    async def scenario(send, batcher):
        answered = []
        futures = [send(order) for order in range(12)]
        futures.pop(1).cancel()
        for future in futures:
            future.add_done_callback(lambda done: answered.append(done.result()["y"][0, 0]))
        await asyncio.gather(*futures)
        assert answered == sorted(answered)

    serving(tmp_path, scenario)
