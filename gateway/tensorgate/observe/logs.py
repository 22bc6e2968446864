"""The log's two forms, and what is kept out of both."""

import logging
import re
from collections.abc import Iterable

_NUMBER = r"(?:[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|-?nan|-?inf|True|False|\.\.\.)"
# Numbers in brackets, or on a line that an array's print has wrapped onto. An index or a shape is no tensor.
_ROW = re.compile(
    rf"(?P<kept>(?<=[\w\])])\[[-\d, ]{{1,20}}\]"
    rf"|(?i:shape|dim|size)[\w']*[\s=:]*(?:is |of )?\[[-\d, ]{{1,80}}\])"
    rf"|\[ *{_NUMBER}(?:[, ]+{_NUMBER})*[, ]*(?:\]|$)"
    rf"|^ +{_NUMBER}(?:[, ]+{_NUMBER})*[, ]*(?:\]|$)",
    re.MULTILINE,
)
_TAG = re.compile(r"\[([\w.-]+)\] ")
# Anything shorter would also blot out ordinary words, and protects nothing.
_SHORTEST_SECRET = 6

_secrets: set[str] = set()


def keep_secret(secrets: Iterable[str]) -> None:
    _secrets.update(secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)


def holds_secret(text: str, secrets: Iterable[str]) -> bool:
    return any(key in text if len(key) >= _SHORTEST_SECRET else key == text.strip() for key in secrets)


def without_tensors(text: str) -> str:
    """Removes the arrays that frameworks and users' code print, or put in their exceptions."""
    return _ROW.sub(lambda match: match["kept"] or "[...]", text)


def configure_logging(as_json: bool, verbose: bool) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_without_secrets)
    if as_json:
        from pythonjsonlogger.orjson import OrjsonFormatter

        handler.addFilter(_with_model_field)
        names = {"levelname": "level", "name": "logger"}
        handler.setFormatter(
            OrjsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time")
        )
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))
    handler.name = "json" if as_json else "text"
    logging.basicConfig(handlers=[handler])
    logging.getLogger("watchfiles").setLevel(logging.ERROR)
    logging.getLogger("tensorgate").setLevel(logging.DEBUG if verbose else logging.INFO)


def logs_json() -> bool:
    return any(handler.name == "json" for handler in logging.root.handlers)


def _without_secrets(record: logging.LogRecord) -> bool:
    text = record.getMessage()
    if record.exc_info:
        text += "\n" + without_tensors(logging.Formatter().formatException(record.exc_info))
    for secret in list(_secrets):  # the keyring's thread may add one meanwhile
        text = text.replace(secret, "[key]")
    record.msg, record.args, record.exc_info = text, (), None
    return True


def _with_model_field(record: logging.LogRecord) -> bool:
    if tag := _TAG.match(record.msg):
        record.model, record.msg = tag[1], record.msg[tag.end() :]
    return True
