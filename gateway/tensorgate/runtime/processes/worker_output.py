"""What a worker prints, on its way to the log."""

import asyncio
import logging
import re
import time
from collections import deque
from itertools import islice

from tensorgate.observe.logs import without_tensors

log = logging.getLogger(__name__)

_MAX_LINE_BYTES = 4096
# Logging takes the event loop's time, which every model shares. A long line counts as several.
_LINES_AT_ONCE = 2000
_LINES_A_SECOND = 1000
_BYTES_A_LINE = 128
_LAST_LINES = 30
_NATIVE_FRAME = re.compile(r"\s*@\s+0x|Extension modules:")


class WorkerOutput:
    def __init__(self, label: str, level: int) -> None:
        self._label = label
        self._level = level
        self._partial_line = b""
        self._latest: deque[bytes] = deque(maxlen=20 * _LAST_LINES)
        self._room: float = _LINES_AT_ONCE
        self._refilled = time.monotonic()
        self._left_out = 0

    def add(self, data: bytes) -> None:
        whole, _, rest = (self._partial_line + data).rpartition(b"\n")
        self._partial_line = rest[:_MAX_LINE_BYTES]
        self._latest.extend(
            line[:_MAX_LINE_BYTES] for line in whole.rsplit(b"\n", 10 * _LAST_LINES)[-10 * _LAST_LINES :]
        )
        if whole and log.isEnabledFor(self._level):
            self._log(whole)

    def last_lines(self) -> str:
        texts = (_as_text(line) for line in reversed(self._latest) if line.strip())
        # A hundred native frames would push out the line with the cause.
        kept = list(islice((text for text in texts if not _NATIVE_FRAME.match(text)), _LAST_LINES))
        return "".join(f"\n  | {text}" for text in reversed(kept))

    def _log(self, lines: bytes) -> None:
        now = time.monotonic()
        self._room = min(self._room + (now - self._refilled) * _LINES_A_SECOND, _LINES_AT_ONCE)
        self._refilled, logged = now, 0
        for line in lines.split(b"\n", max(int(self._room), 0) + 1):
            if self._room < 1:
                self._leave_out(len(lines) + 1 - logged)
                return
            logged += len(line) + 1
            self._room -= max(1, min(len(line), _MAX_LINE_BYTES) / _BYTES_A_LINE)
            if line.strip():
                log.log(self._level, "[%s] %s", self._label, _as_text(line))

    def _leave_out(self, size: int) -> None:
        if not self._left_out:
            asyncio.get_running_loop().call_later(1, self._report_left_out)
        self._left_out += size

    def _report_left_out(self) -> None:
        log.warning("[%s] prints more than the log takes; %d bytes are left out", self._label, self._left_out)
        self._left_out = 0


def _as_text(line: bytes) -> str:
    return without_tensors("".join(filter(str.isprintable, line[:_MAX_LINE_BYTES].decode(errors="replace"))))
