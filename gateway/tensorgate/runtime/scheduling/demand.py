"""How busy a model is, and whether its requests come singly or in a crowd."""

from dataclasses import dataclass

from tensorgate import tuning


@dataclass
class Demand:
    running: int = 0
    """How many jobs the workers have."""
    runs: int = 0
    crowded_runs: int = 0
    """How many runs began with another request waiting or running."""
    lone_runs_in_a_row: int = 0
    busy_seconds: float = 0
    has_one_request: bool = False
    """All that waits or runs is a few parts of one request."""

    @property
    def is_lone_client(self) -> bool:
        return self.lone_runs_in_a_row > tuning.LONE_CLIENT_RUNS

    def begin_run(self, jobs: int, queued: int) -> None:
        self.running += jobs
        self.runs += 1
        is_alone = self.running + queued == 1 or self.has_one_request
        self.crowded_runs += not is_alone
        self.lone_runs_in_a_row = self.lone_runs_in_a_row + 1 if is_alone else 0

    def expect_more(self) -> None:
        """Notes that the next request may look alone, while others wait where the queue cannot see them."""
        self.lone_runs_in_a_row = 0
