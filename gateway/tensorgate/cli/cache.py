"""`tensorgate cache` and `tensorgate cache prune`."""

import re
import time
from collections.abc import Sequence

import click
from rich.filesize import decimal

from tensorgate.cache.inventory import Entry, freed_by, list_entries, remove, size_of
from tensorgate.cli.terminal import fail, print_table
from tensorgate.errors import suggest
from tensorgate.locations import cache_folder

_DEFAULT_AGE = "30d"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def run_list() -> None:
    entries = list_entries()
    if entries:
        _print_entries(entries)
    click.echo(f"{cache_folder()} holds {decimal(size_of(entries))}.")


def run_prune(names: Sequence[str], older_than: str | None, everything: bool, dry_run: bool) -> None:
    if older_than and everything:
        raise click.UsageError("give --all or --older-than, not both")
    age = 0 if everything or (names and not older_than) else _seconds(older_than or _DEFAULT_AGE)
    entries = list_entries()
    known = {name for entry in entries for name in (entry.kind, entry.name)}
    for name in set(names) - known:
        fail(f"the cache holds no '{name}'" + (f"; {suggest(name, known)}" if known else ""))
    removed = []
    for entry in entries:
        is_named = not names or entry.kind in names or entry.name in names
        if entry.is_leftover or (is_named and (not age or entry.last_used < time.time() - age)):
            try:
                if not entry.in_use and (dry_run or remove(entry)):
                    removed.append(entry)
                else:
                    click.echo(f"{entry.name} is in use, and stays.")
            except OSError as error:
                fail(f"cannot remove {entry.folder}: {error.strerror}")
    if not removed:
        click.echo("Nothing to remove.")
        return
    _print_entries(removed)
    freed = freed_by(removed)
    click.echo(f"Removing these would free {decimal(freed)}." if dry_run else f"Freed {decimal(freed)}.")
    if shared := size_of(removed) - freed:
        click.echo(f"Another {decimal(shared)} is shared with what stays, or with a uv cache elsewhere.")


def _seconds(duration: str) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", duration)):
        raise click.UsageError(f"--older-than takes a duration such as 30d or 12h, not '{duration}'")
    return float(match[1]) * _SECONDS[match[2]]


def _print_entries(entries: Sequence[Entry]) -> None:
    rows = [[entry.name, decimal(size_of([entry])), _last_use(entry)] for entry in entries]
    print_table(["entry", "size", "last used"], rows)


def _last_use(entry: Entry) -> str:
    return "in use" if entry.in_use else time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used))
