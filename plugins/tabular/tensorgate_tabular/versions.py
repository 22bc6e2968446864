"""Finding, without loading a file, which libraries it needs and which of their releases saved it."""

from __future__ import annotations

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

_PIECE_BYTES, _OVERLAP = 1 << 20, 256
_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_LZ4 = b"\x04\x22\x4d\x18"
# The key of a pickle or of skops' schema, and the first version after it.
_SKLEARN = re.compile(
    rb"_sklearn_version.{1,200}?(\d+\.\d+(?:\.\d+|rc\d+|\.dev\d+)?(?:\.post\d+)?)[^\d.]", re.S
)
# In JSON, and in UBJSON with each number as one byte.
_XGBOOST = re.compile(
    rb'"version": ?\[\s*(\d+),\s*(\d+),\s*(\d+)\s*]|version\[#L\x00{7}\x03i(.)i(.)i(.)', re.S
)
_LIGHTGBM = re.compile(rb"tree\r?\nversion=v(\d)")
# The modules that pipelines often name, with their packages.
_OTHERS = {
    b"xgboost.": "xgboost-cpu",
    b"lightgbm.": "lightgbm",
    b"catboost.": "catboost",
    b"imblearn.": "imbalanced-learn",
    b"category_encoders.": "category-encoders",
    b"feature_engine.": "feature-engine",
    b"cloudpickle.": "cloudpickle",
    b"pyarrow.": "pyarrow",
}


def packages_for(file: Path) -> list[str]:
    """Returns a requirement for each library that a file shows, with its release where it shows that."""
    found: dict[str, list[str]] = {}
    with suppress(
        OSError, EOFError, KeyError, zlib.error, lzma.LZMAError, zipfile.BadZipFile
    ):  # the load says why
        for piece in _pieces(file):
            found = {package: [package] for mark, package in _OTHERS.items() if mark in piece} | found
            if piece.startswith(_LZ4):
                found["lz4"] = ["lz4"]
            if "scikit-learn" not in found and (saved := _SKLEARN.search(piece)):
                found["scikit-learn"] = _sklearn(saved[1].decode())
            if saved := _XGBOOST.search(piece):
                numbers = (*map(int, saved.groups()[:3]),) if saved[1] else (*map(ord, saved.groups()[3:]),)
                name = "xgboost-cpu" if numbers >= (2, 1, 1) else "xgboost"
                found["xgboost-cpu"] = [
                    f"{name}=={'.'.join(map(str, numbers))}",
                    *["numpy<2"] * (numbers < (2, 1)),
                ]
            if saved := _LIGHTGBM.search(piece):  # it records the format, and no release
                found["lightgbm"] = [f"lightgbm=={max(int(saved[1]), 3)}.*"]
    return list(dict.fromkeys(line for lines in found.values() for line in lines))


def _sklearn(version: str) -> list[str]:
    numbers = tuple(map(int, re.findall(r"\d+", version)[:3]))
    # These were built for numpy 1, and most do not say so.
    return [f"scikit-learn=={version}", *["numpy<2"] * (numbers < (1, 4, 2))]


def _pieces(file: Path) -> Iterator[bytes]:
    """Yields what a file holds once it is decompressed, in pieces that overlap."""
    last = b""
    for more in _contents(file):
        yield (last := last[-_OVERLAP:] + more)


def _contents(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        start = stream.read(8)
    if start.startswith(b"PK"):
        with zipfile.ZipFile(file) as archive:
            for name in ("schema.json", *(name for name in archive.namelist() if name.endswith(".bin"))):
                with archive.open(name) as member:
                    yield from iter(partial(member.read, _PIECE_BYTES), b"")
        return
    opener = next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), None)
    with opener(file) if opener else file.open("rb") as stream:
        if not start.startswith(b"\x78"):
            yield from iter(partial(stream.read, _PIECE_BYTES), b"")
            return
        inflater = zlib.decompressobj()  # joblib's default
        while not inflater.eof and (data := inflater.unconsumed_tail or stream.read(_PIECE_BYTES)):
            yield inflater.decompress(data, _PIECE_BYTES)
