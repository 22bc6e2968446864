"""Where files are: archives, `hf://owner/repo/file`, and the gateway's cache."""

import os
import re
import sys
from pathlib import Path
from urllib.parse import unquote

import platformdirs

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz))?)$", re.IGNORECASE)


def cache_folder() -> Path:
    return Path(os.environ.get("TENSORGATE_CACHE") or platformdirs.user_cache_dir("tensorgate")).absolute()


def download(location: str) -> Path:
    """Downloads `hf://owner/repo[@revision][/file or folder]`. Of `a|b`, it takes the first that exists."""
    from huggingface_hub.errors import RevisionNotFoundError

    owner, _, rest = location.partition("://")[2].partition("/")
    repo, _, inner = rest.partition("/")
    repo, _, revision = repo.partition("@")
    parts = inner.split("/") if inner else []
    # A revision may hold slashes, as refs/pr/3 does, so it takes parts of the path until the hub knows it.
    for count in range(2 if revision == "refs" else 0, len(parts) + 1):
        try:
            return _download(
                f"{owner}/{repo}", unquote("/".join([revision, *parts[:count]])), "/".join(parts[count:])
            )
        except RevisionNotFoundError:
            if not revision:
                raise
    raise FileNotFoundError(f"{owner}/{repo} has no revision that '{revision}/{inner}' begins with")


def _download(name: str, revision: str, inner: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    choices = inner.split("|")
    if inner and isinstance(
        cached := try_to_load_from_cache(name, choices[0], revision=revision or None), str
    ):
        return Path(cached)
    patterns = [pattern for choice in choices for pattern in (choice, f"{choice.rstrip('/')}/*")]
    folder = Path(
        snapshot_download(name, revision=revision or None, allow_patterns=patterns if inner else None)
    )
    for choice in choices:
        if (folder / choice).exists():
            return folder / choice
    raise FileNotFoundError(f"{name} has no file '{inner}'")


# The gateway downloads in a child, which it can stop and whose memory it gets back.
if __name__ == "__main__":
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        print(download(sys.argv[1]))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        responses = (getattr(failure, "response", None) for failure in (error, error.__cause__))
        is_closed = any(getattr(response, "status_code", 0) in (401, 403) for response in responses)
        print(
            cause
            + "; if the repository is private or gated, set HF_TOKEN to a token that may read it" * is_closed
        )
        sys.exit(1)
