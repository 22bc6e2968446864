"""Python models that misbehave on demand. A row's first value is its order."""

import multiprocessing
import os
import sys
import time
from pathlib import Path

import numpy as np

from tensorgate import BadInput

RAISE, ABORT, HANG, REFUSE, SLOW = -1, -2, -3, -4, -5


def echo(x):
    return {"y": x}


def double(x):
    return {"y": x * 2}


def triple(x):
    return {"y": x * 3}


def obey(x, pause=0.0, journal=None):
    orders = x[:, 0]
    if journal:
        with open(journal, "a") as file:
            file.write("".join(f"{order:g}\n" for order in orders))
    time.sleep(pause + (SLOW in orders) * 1.5)
    if RAISE in orders:
        raise RuntimeError(f"failed in {__file__} on {x}")
    if ABORT in orders:
        os.abort()
    if HANG in orders:
        time.sleep(3600)
    if REFUSE in orders:
        raise BadInput("the model will not take this row")
    return {"y": x * 2, "rows": np.full((len(x), 1), len(x))}


def subtract(a, b):
    return {"difference": a - b, "sum": a + b}


def centre(x):
    return {"y": x - x.mean(0)}


def drop_negative_rows(x):
    return {"y": x[x[:, 0] >= 0]}


def drop_rows_of_77(x):
    time.sleep(0.05 * (77 in x))
    return {"y": x[x[:, 0] != 77]}


def fill_1234(x):
    """Takes 1234 for a missing value, and fills it with the mean of its column."""
    time.sleep(0.001)
    return {"y": np.where(x == 1234, np.where(x == 1234, 0, x).mean(0), x)}


def divide(x):
    with np.errstate(all="ignore"):
        return {"y": x / 0}


def noisy(x):
    print("a framework's banner")
    return {"y": x}


def chatter(x):
    print("".join(f"line {number}\n" for number in range(800_000)))
    return {"y": x}


def facts(x):
    return {"python": sys.version.split()[0], "environ": "\n".join(os.environ.values())}


class Counter:
    def __init__(self, start=0):
        self.count = start

    def __call__(self, x):
        self.count += 1
        return {"y": x * 0 + self.count}


class Fragile:
    """Cannot start while the file `fault` exists."""

    def __init__(self, fault):
        if Path(fault).exists():
            print("the licence server is down", flush=True)
            os._exit(3)

    def __call__(self, x):
        return {"y": x}


def meet(x, folder):
    """Answers only once a second process has been called too."""
    Path(folder, str(os.getpid())).touch()
    while len(os.listdir(folder)) < 2:
        time.sleep(0.01)
    return {"y": x}


def share_of_total(row):
    if not row.any():
        os.abort()
    return row / row.sum()


class Hoarder:
    kept = []

    def __call__(self, x):
        self.kept.append(np.ones(1_000_000))
        return {"y": x}


def terminate_children(x, method):
    """Gives how each of four children ended. Some are terminated before they have run a line."""
    children = [multiprocessing.get_context(method).Process(target=sleep_on) for _ in range(4)]
    for number, child in enumerate(children):
        child.start()
        time.sleep(number % 2 * 0.5)
        child.terminate()
        child.join()
    return {"y": [[child.exitcode for child in children]]}


def sleep_on():
    time.sleep(3600)
