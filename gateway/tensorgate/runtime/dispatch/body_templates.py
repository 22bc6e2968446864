"""The two ways in which bodies can be alike but for their numbers."""

import random
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from tensorgate.contract.jsontext import parse_numbers
from tensorgate.contract.request import Request
from tensorgate.errors import GatewayError
from tensorgate.interface.interface import Interface
from tensorgate.interface.reader import Reader
from tensorgate.runtime.dispatch.jobs import TensorJob
from tensorgate.runtime.requests import ReplyTo
from tensorgate.tensors.dtypes import Array, cast
from tensorgate.tensors.spec import TensorSpec

NUMBER_TEXT = b"0123456789.+-eE \t\r\n"


class BodyTemplate(ABC):
    """The bytes around the numbers of an accepted body, and the bodies that now wait to be read by it."""

    def __init__(self, reader: Reader, head: bytes, tail: bytes, spec: TensorSpec, job: TensorJob) -> None:
        self.reader = reader
        self.head = head
        self.tail = tail
        self.spec = spec
        self.shape: tuple[int, ...] = job.tensors[spec.name].shape
        self.meta = job.meta
        self.job_fields = (job.group, job.rows, job.size, job.meta)
        self.bodies: list[bytes] = []
        self.recipients: list[ReplyTo] = []

    @abstractmethod
    def values(self, bodies: list[bytes]) -> Array:
        """Returns the numbers of all the bodies, in order."""


class JsonTemplate(BodyTemplate):
    """Bodies with the same text around one array, and the same brackets and commas inside it."""

    def __init__(
        self,
        reader: Reader,
        body: bytes,
        numbers_at: tuple[int, int],
        stated_dtype: str | None,
        exact: bool,
        spec: TensorSpec,
        job: TensorJob,
    ) -> None:
        start, stop = numbers_at
        super().__init__(reader, body[:start], body[stop:], spec, job)
        self._numbers = slice(start, stop - len(body))
        self._stated_dtype = stated_dtype
        self._exact = exact

    def values(self, bodies: list[bytes]) -> Array:
        # The commas allow no body more values than the template has, so the total proves each one's count.
        numbers = self._numbers
        values = parse_numbers(b"[%b]" % b",".join([body[numbers] for body in bodies]), self._exact)
        return values if self._stated_dtype is None else cast(values, self._stated_dtype)


class BinaryTemplate(BodyTemplate):
    """Bodies with the same bytes in front of an array's memory."""

    _dtype: np.dtype[np.generic]

    @classmethod
    def prove(
        cls,
        reader: Reader,
        body: bytes,
        request: Request,
        interface: Interface,
        spec: TensorSpec,
        job: TensorJob,
    ) -> BinaryTemplate | None:
        """Returns the template if a body that ends in random bytes is read as those, and nothing else."""
        ((name, value),) = request.inputs.items()
        data = value.data
        if data.dtype.kind not in "iuf" or not data.dtype.isnative or not body.endswith(data.tobytes()):
            return None
        head, noise = body[: -data.nbytes], random.randbytes(data.nbytes)
        try:
            trial = reader.read(head + noise, reader.options, interface)
        except GatewayError:
            return None
        found = trial.inputs.get(name, value).data
        if not isinstance(found, np.ndarray) or (found.dtype, found.shape) != (data.dtype, data.shape):
            return None
        unchanged = replace(value, data=None) == replace(trial.inputs[name], data=None)
        if (
            not unchanged
            or found.tobytes() != noise
            or replace(trial, inputs={}) != replace(request, inputs={})
        ):
            return None
        template = cls(reader, head, b"", spec, job)
        template._dtype = data.dtype
        return template

    def values(self, bodies: list[bytes]) -> Array:
        start = len(self.head)
        return np.frombuffer(b"".join([body[start:] for body in bodies]), self._dtype)
