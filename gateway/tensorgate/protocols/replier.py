"""Turning an answer into a reply, for HTTP and gRPC alike."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

from tensorgate.contract.dtypes import Tensors
from tensorgate.errors import GatewayError
from tensorgate.observe.visits import Visit
from tensorgate.runtime.calls import Answer, Form
from tensorgate.runtime.codecs import Codecs

Facts = dict[str, Any]
"""The `model` and `version` that answered, the `notes` and `extras` of the request, and its options."""
WriteRows = Callable[[Answer, Form], list[bytes] | tuple[()]]
"""Writes the replies to every one-row request of a batch at once, if that is quick."""


class Replier(Visit):
    __slots__ = ()

    def reject(self, error: GatewayError) -> None:
        raise NotImplementedError

    def send_written(self, reply: Any) -> None:
        raise NotImplementedError

    def write_together(self, write: WriteRows, answer: Answer, form: Form) -> list[bytes] | tuple[()]:
        """The replies for a whole batch of alike requests. The others find them as its `memo`."""
        if answer.alike and answer.memo is None:
            started = perf_counter()
            answer.memo = write(answer, form)
            self.count_encoding(answer.model, answer.version, started)
        return answer.memo or ()

    def write_alone(
        self,
        codecs: Codecs,
        write: Callable[[Facts, Tensors], Any],
        options: Mapping[str, Any],
        is_binary: Callable[[Facts], bool],
        answer: Answer,
        form: Form,
        row: int,
    ) -> None:
        if self.trace is not None:
            answer.trace(self.trace, form)
        model, version, started = answer.model, answer.version, perf_counter()

        def done(reply: Any) -> None:
            self.count_encoding(model, version, started)
            if isinstance(reply, GatewayError):
                self.reject(reply)
            else:
                self.send_written(reply)

        facts = {**answer.facts(form), **options}
        codecs.write(write, facts, answer.select(form, row), is_binary(facts), done)
