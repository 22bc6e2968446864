"""Bodies that hold several named files."""

from __future__ import annotations

import io
import re
import zipfile
import zlib

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from tensorgate.errors import BadRequest, TooLarge
from tensorgate.limits import MAX_PARTS, MAX_TENSOR_BYTES


def read_multipart(body: bytes) -> list[tuple[str, bytes]]:
    opening = re.match(rb"\s*--([^\r\n]{1,200})\r\n", body)
    if opening is None:
        raise BadRequest("the multipart body does not start with its boundary")
    boundary = opening[1]
    headers: list[bytearray] = []
    contents: list[io.BytesIO] = []
    ended: list[bool] = []

    def begin_part() -> None:
        if len(contents) == MAX_PARTS:
            raise TooLarge(f"the body has more than {MAX_PARTS} parts, the limit")
        headers.append(bytearray())
        contents.append(io.BytesIO())

    def add_content(data: bytes, start: int, end: int) -> None:
        contents[-1].write(memoryview(data)[start:end])

    def add_header_text(data: bytes, start: int, end: int) -> None:
        headers[-1] += b":" * (not headers[-1].endswith(b"\n") and bool(headers[-1])) + data[start:end]

    try:
        MultipartParser(
            boundary,
            {
                "on_part_begin": begin_part,
                "on_header_field": add_header_text,
                "on_header_value": add_header_text,
                "on_header_end": lambda: headers[-1].extend(b"\n"),
                "on_part_data": add_content,
                "on_end": lambda: ended.append(True),
            },
        ).write(body)
    except FormParserError:
        raise BadRequest("the multipart body is malformed") from None
    if not ended:
        raise BadRequest("the multipart body is cut short: its closing boundary is missing")
    return [(_part_name(bytes(head)), part.getvalue()) for head, part in zip(headers, contents, strict=True)]


def _part_name(headers: bytes) -> str:
    disposition = re.search(rb"(?im)^content-disposition:(.*)$", headers)
    name = parse_options_header(disposition[1] if disposition else None)[1].get(b"name")
    if name is None:
        raise BadRequest("each multipart part needs the name of an input")
    return name.decode(errors="replace")


def read_npz(body: bytes) -> list[tuple[str, bytes]]:
    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            members = archive.infolist()
            if len(members) > MAX_PARTS or sum(member.file_size for member in members) > MAX_TENSOR_BYTES:
                raise TooLarge(f"the .npz file unpacks to more than {MAX_TENSOR_BYTES >> 30} GiB, the limit")
            if not all(member.filename.endswith(".npy") for member in members):
                raise BadRequest("the body is a zip archive, and not a .npz file")
            return [(member.filename[:-4], archive.open(member).read(member.file_size)) for member in members]
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, EOFError, ValueError, OSError):
        raise BadRequest("the .npz file is truncated or corrupt") from None
