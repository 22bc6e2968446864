"""Where files are: `file.py:name`, `hf://owner/repo/file`, and the gateway's cache."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("TENSORGATE_CACHE") or platformdirs.user_cache_dir("tensorgate")).absolute()


def split_attribute(location: str) -> tuple[str, str | None]:
    file, _, attribute = location.rpartition(":")
    return (file, attribute) if file and attribute.isidentifier() else (location, None)


def download(location: str) -> Path:
    """The local copy of `hf://owner/repo[@revision][/file or folder]`."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    owner, _, rest = location.partition("://")[2].partition("/")
    repo, _, inner = rest.partition("/")
    repo, _, revision = repo.partition("@")
    cached = inner and try_to_load_from_cache(f"{owner}/{repo}", inner, revision=revision or None)
    if isinstance(cached, str) and cached:
        return Path(cached)
    patterns = [inner, f"{inner.rstrip('/')}/*"] if inner else None
    path = Path(
        snapshot_download(f"{owner}/{repo}", revision=revision or None, allow_patterns=patterns), inner
    )
    if not path.exists():
        raise FileNotFoundError(f"{owner}/{repo} has no file '{inner}'")
    return path


if (
    __name__ == "__main__"
):  # the gateway downloads in a child, which it can stop and whose memory it gets back
    try:
        print(download(sys.argv[1]))
    except Exception as error:
        print(str(error).strip().partition("\n")[0] or type(error).__name__)
        sys.exit(1)
