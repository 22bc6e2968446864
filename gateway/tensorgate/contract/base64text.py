"""Base64 as clients write it."""

from __future__ import annotations

import pybase64

from tensorgate.errors import BadValue

_URL_ALPHABET = bytes.maketrans(b"-_", b"+/")


def decode_base64(text: str) -> bytes:
    """Decodes base64, also with a `data:` prefix, line breaks, the URL alphabet or missing padding."""
    if text[:5].lower() == "data:":
        text = text.partition(",")[2]
    try:
        return pybase64.b64decode(text, validate=True)
    except ValueError:
        tidy = text.encode(errors="replace").translate(_URL_ALPHABET, b" \t\r\n").rstrip(b"=")
    try:
        return pybase64.b64decode(tidy + b"=" * (-len(tidy) % 4), validate=True)
    except ValueError:
        is_url = "://" in text[:16]
        raise BadValue(
            "URLs are never fetched; send the file" if is_url else "the text is not base64"
        ) from None
