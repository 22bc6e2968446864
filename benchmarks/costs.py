"""What the features that every request passes through cost, on the workload where that shows most."""

import sys
from contextlib import ExitStack
from statistics import median

from benchmarks import servers, workloads
from benchmarks.load import drive


def compare(rounds, seconds):
    workload = workloads.prepare("housing")
    entrants = [
        servers.Entrant("as it ships"),
        servers.Entrant("with a key", key={"key": "benchmark", "models": ["model"], "rate": 1e7}),
        servers.Entrant("uncounted", module="benchmarks.costs"),
    ]
    with ExitStack() as stack:
        running = [stack.enter_context(servers.start(entrant, workload)) for entrant in entrants]
        rates = [
            [drive(server, 64, 1)["rate"] for server in running] for _ in range(1 + 3 * rounds * seconds)
        ]
    keyed = median(keyed / shipped for shipped, keyed, _ in rates[1:])
    counted = median(shipped / uncounted for shipped, _, uncounted in rates[1:])
    return (
        f"On housing, a scoped and rate-limited key leaves {keyed:.1%} of the throughput. "
        f"With metrics it is\n{counted:.1%} of what it is with the counting patched out. "
        f"Each is a median of {len(rates) - 1} paired runs.\n"
    )


if __name__ == "__main__":  # a gateway that counts nothing
    from tensorgate.cli import main
    from tensorgate.observe.request_record import RequestRecord
    from tensorgate.runtime.stats import ModelStats

    RequestRecord.begin = lambda self, options: setattr(self, "recording", options)
    RequestRecord.count_answer = RequestRecord.count_encoding = lambda *arguments: None
    ModelStats.count_decoding = lambda *arguments: None
    main(sys.argv[1:])
