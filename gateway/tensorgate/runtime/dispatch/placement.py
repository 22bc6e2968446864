"""Where each piece of a request's work runs: decoding its body, its outputs' steps, and writing its reply."""

import enum
from dataclasses import dataclass
from typing import Any

from tensorgate import tuning
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import Reader
from tensorgate.runtime.processes.codec_pool import CodecPool


class Place(enum.Enum):
    EVENT_LOOP = enum.auto()
    MODEL_WORKER = enum.auto()
    CODEC_WORKER = enum.auto()


@dataclass(frozen=True)
class Placement:
    """The choices for one model or pipeline."""

    interface: Interface
    codecs: CodecPool
    workers_decode: bool = False
    """Its workers have a `DecodingHost`."""
    leaves_cores: bool = False
    """It has a fixed number of workers, which is less than there are cores."""

    def of_body(self, reader: Reader, body: Any, has_backlog: bool = False) -> Place:
        cost = reader.cost(body)
        if cost <= tuning.INLINE_BODY_BYTES and not self.interface.heavy_inputs:
            return Place.EVENT_LOOP
        is_large = cost > tuning.LARGE_WORK_BYTES or reader.size(body) > tuning.MODEL_WORKER_BODY_BYTES
        if is_large or not self.workers_decode:
            return Place.CODEC_WORKER
        # A few workers with a backlog would otherwise decode on their cores while the rest are idle.
        needs_help = self.leaves_cores and has_backlog and self.codecs.warm_up()
        return Place.CODEC_WORKER if needs_help else Place.MODEL_WORKER

    def of_output_steps(self, output_bytes: int = 0) -> Place:
        """Chooses for decoded requests. A worker that decodes a body always runs its steps too."""
        if not self.interface.has_output_steps:
            return Place.EVENT_LOOP
        if self.workers_decode and not self.leaves_cores:
            return Place.MODEL_WORKER
        is_heavy = self.interface.heavy_outputs or output_bytes > tuning.INLINE_OUTPUT_BYTES
        return Place.CODEC_WORKER if is_heavy else Place.EVENT_LOOP


def place_of_reply(cost: int, is_binary: bool = False) -> Place:
    limit = tuning.INLINE_BINARY_REPLY_BYTES if is_binary else tuning.INLINE_REPLY_BYTES
    return Place.CODEC_WORKER if cost > limit else Place.EVENT_LOOP
