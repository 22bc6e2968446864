"""Soak and fuzz tests run short and seeded, unless SOAK=1. SOAK_SEED repeats a long run's choices."""

import os
import secrets

LONG = os.environ.get("SOAK") == "1"
SEED = int(os.environ.get("SOAK_SEED") or (secrets.randbelow(10**9) + 1 if LONG else 1))


def report(title, **figures):
    listed = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in figures.items())
    print(f"\n{title} (seed {SEED}): {listed}", flush=True)
