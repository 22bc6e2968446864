"""Where files are: archives, `hf://owner/repo/file`, and the gateway's cache."""

import glob
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import platformdirs

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz))?)$", re.IGNORECASE)

Pick = Callable[[list[str]], list[str]]
"""Chooses which of a folder's files to download. If it chooses none, all are."""


def cache_folder() -> Path:
    return Path(os.environ.get("TENSORGATE_CACHE") or platformdirs.user_cache_dir("tensorgate")).absolute()


def download(location: str, pick: Pick | None = None) -> Path:
    """Downloads `hf://owner/repo[@revision][/file or folder]`. Of `a|b`, it takes the first that exists."""
    from huggingface_hub.errors import RevisionNotFoundError

    owner, _, rest = location.partition("://")[2].partition("/")
    repo, _, inner = rest.partition("/")
    repo, _, revision = repo.partition("@")
    parts = inner.split("/") if inner else []
    # A revision may hold slashes, as refs/pr/3 does, so it takes parts of the path until the hub knows it.
    for count in range(2 if revision == "refs" else 0, len(parts) + 1):
        try:
            longer = unquote("/".join([revision, *parts[:count]]))
            return _download(f"{owner}/{repo}", longer, "/".join(parts[count:]), pick)
        except RevisionNotFoundError:
            if not revision:
                raise
    raise FileNotFoundError(f"{owner}/{repo} has no revision that '{revision}/{inner}' begins with")


def _download(name: str, revision: str, inner: str, pick: Pick | None) -> Path:
    from huggingface_hub import list_repo_files, snapshot_download, try_to_load_from_cache

    choices = inner.split("|")
    if inner and isinstance(
        cached := try_to_load_from_cache(name, choices[0], revision=revision or None), str
    ):
        return Path(cached)
    patterns = [pattern for choice in choices for pattern in (choice, f"{choice.rstrip('/')}/*")]
    patterns = patterns if inner else ["*"]
    if pick:
        names, prefix = list[str](), f"{inner.rstrip('/')}/".lstrip("/")
        with suppress(Exception):  # the download meets the same fault, or finds the files in the cache
            names = list_repo_files(name, revision=revision or None)
        picked = pick([file.removeprefix(prefix) for file in names if file.startswith(prefix)])
        patterns = [glob.escape(prefix + file) for file in picked] or patterns
    folder = Path(snapshot_download(name, revision=revision or None, allow_patterns=patterns))
    for choice in choices:
        if (folder / choice).exists():
            return folder / choice
    raise FileNotFoundError(f"{name} has no file '{inner}'")
