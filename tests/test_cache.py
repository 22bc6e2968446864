"""`tensorgate cache` and its `prune`, on a cache of the test's own."""

import asyncio
import os
import re
import select
import signal
import socket
import time
import zipfile

import pytest

from support.gateway import is_running, plain, run, wait_until, write_config
from tensorgate.cache.entries import ensure, entry_for
from tensorgate.errors import LoadError

DAY = 86400


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORGATE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entry(kind, label, days=0, size=100_000):
    folder = entry_for(kind, label, "")
    folder.mkdir(parents=True)
    (folder / "file").write_bytes(os.urandom(size))
    age(folder, days)
    return folder


def age(folder, days):
    os.utime(folder, (time.time() - days * DAY,) * 2)


def prune(*arguments):
    result = run("cache", "prune", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def packed_model(folder):
    with zipfile.ZipFile(folder / "triple.zip", "w") as archive:
        archive.writestr("model.py", "def predict(x):\n    return x * 3\n")
    return plain("", path=folder / "triple.zip")


def test_it_lists_sizes_and_last_use_and_counts_a_shared_file_once():
    assert "holds 0 bytes" in run("cache").stdout
    first, second = entry("environments", "first", size=4_096_000), entry("engines", "second", size=0)
    os.link(first / "file", second / "link")
    os.utime(first, (time.mktime((2021, 3, 4, 5, 6, 0, 0, 0, -1)),) * 2)
    listed = run("cache").stdout
    assert re.search(rf"environments/{first.name} +4.1 MB +2021-03-04 05:06", listed)
    assert re.search(rf"engines/{second.name} +4.1 MB", listed)
    assert "holds 4.1 MB" in listed
    assert "Freed 0 bytes.\nAnother 4.1 MB is shared" in prune("engines")
    assert "Freed 4.1 MB.\n" in prune("environments")


def test_pruning_goes_by_age_or_by_name(cache):
    folders = {days: entry("engines", f"e{days}", days) for days in (40, 10, 2, 1, 0)}

    def left():
        return [days for days, folder in folders.items() if folder.exists()]

    assert "would free" in prune("--all", "--dry-run")
    assert left() == [40, 10, 2, 1, 0]
    prune()
    assert left() == [10, 2, 1, 0]
    prune("--older-than", "1w")
    assert left() == [2, 1, 0]
    prune(f"engines/{folders[1].name}")
    assert left() == [2, 0]
    prune("--all")
    assert list(cache.glob("*/*")) == []


def test_leftovers_always_go_and_what_is_not_ours_never_does(cache):
    leftovers = [entry("downloads", "uv"), entry("environments", "half")]
    leftovers[1] = leftovers[1].rename(f"{leftovers[1]}.partial")
    foreign = [cache / name / "keep.txt" for name in ("downloads/films", "packages/mine", "demo", "other")]
    for file in foreign:
        file.parent.mkdir(parents=True)
        file.touch()
    (cache / "packages" / "link-0123456789ab").symlink_to(cache / "other")
    prune()
    assert not any(folder.exists() for folder in leftovers)
    assert "Nothing to remove" in prune("--all")
    assert all(file.exists() for file in foreign)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["engine"], "did you mean 'engines'"),
        (["--older-than", "30"], "a duration such as 30d"),
        (["--all", "--older-than", "1d"], "not both"),
    ],
)
def test_a_mistaken_prune_removes_nothing(arguments, message):
    folder = entry("engines", "old", 100)
    result = run("cache", "prune", *arguments)
    assert result.returncode
    assert message in result.stderr
    assert folder.exists()


def test_what_a_gateway_uses_stays_until_it_is_gone(serve, cache, tmp_path):
    (cache / "demo").mkdir(parents=True)
    (cache / "demo" / "demo.yaml").touch()
    (cache / "demo" / "same.py").write_text("def predict(x):\n    return x\n")
    models = {
        "triple": packed_model(tmp_path) | {"environment": {"requirements": ["six==1.15.0"]}},
        "same": plain("", path=cache / "demo" / "same.py"),
    }
    gateway = serve({"models": models})
    in_use = 5  # the demo, the archive, the environment, and a snapshot of each model
    assert run("cache").stdout.count("in use") == in_use
    assert prune("--all").count("is in use, and stays") == in_use
    os.kill(gateway.describe("triple")["workers"][0], signal.SIGKILL)  # its successor needs the files
    gateway.wait_for_log("starting another")
    assert gateway.predict("triple", [1, 2, 3, 4]) == {"y": [[3, 6, 9, 12]]}
    gateway.stop(signal.SIGKILL)
    assert "in use" not in prune("--all")
    assert [path for path in (*cache.glob("demo*"), *cache.glob("*/*")) if path.is_dir()] == []


def test_a_load_counts_as_a_use(cache, tmp_path):
    config = write_config(tmp_path, {"models": {"triple": packed_model(tmp_path)}})
    assert run("check", config).returncode == 0
    (folder,) = (path for path in cache.glob("archives/*") if path.is_dir())
    age(folder, 40)
    assert run("check", config).returncode == 0
    assert "Nothing to remove" in prune()


def test_a_build_in_progress_stays_and_is_shared():
    builds = []

    async def fill(folder):
        (folder / "file").touch()
        builds.append(await asyncio.to_thread(prune, "--all"))

    async def both():
        return await asyncio.gather(*(ensure(entry_for("engines", "new", ""), fill) for _ in range(2)))

    first, second = asyncio.run(both())
    assert first == second
    assert (first / "file").exists()
    (during,) = builds
    assert ".partial is in use, and stays" in during


def test_a_killed_gateway_takes_its_installer_with_it(serve):
    with socket.create_server(("127.0.0.1", 0)) as silent_index:
        environ = {"UV_DEFAULT_INDEX": f"http://127.0.0.1:{silent_index.getsockname()[1]}", "no_proxy": "*"}
        model = plain("double", environment={"requirements": ["six==1.15.0"]})
        gateway = serve({"models": {"double": model}}, env=environ | {"UV_HTTP_TIMEOUT": "600"}, wait=False)
        wait_until(lambda: select.select([silent_index], [], [], 0)[0])
        (installer,) = gateway.children()
        gateway.stop(signal.SIGKILL)
        wait_until(lambda: not is_running(installer))
    assert ".partial " in prune()


def test_a_failed_build_leaves_nothing(cache):
    async def fill(folder):
        (folder / "file").touch()
        raise LoadError("no")

    with pytest.raises(LoadError):
        asyncio.run(ensure(entry_for("engines", "new", ""), fill))
    assert not any(path.is_dir() for path in cache.glob("*/*"))
