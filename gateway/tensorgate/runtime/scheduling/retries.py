"""What follows when a batch fails, so that only the request that caused it does."""

from tensorgate.errors import GatewayError, ModelFailed, RowsMixed, TimedOut, WorkerDied


def rerun_size(error: GatewayError, jobs: int, after_death: bool) -> int:
    """Returns the size of the batches in which a failed one is rerun, or 0 if its failure is final."""
    if isinstance(error, RowsMixed):
        return 1
    if jobs == 1:  # it gets a second chance only after a death, which may have come from outside
        return int(isinstance(error, WorkerDied) and not after_death)
    # Halving finds one bad request in few runs, but not where each failed run costs a worker.
    return 1 if isinstance(error, WorkerDied | TimedOut) else (jobs + 1) // 2


def final_error(error: GatewayError, jobs: int, model: str) -> GatewayError:
    """Returns what the clients of a batch that has failed for good are told."""
    if isinstance(error, WorkerDied):
        error = WorkerDied("the worker died while it ran this request")
    elif isinstance(error, RowsMixed):
        error = ModelFailed(str(error))
    elif jobs > 1 and error.status == 400:  # the message is about someone's data, perhaps another's
        error = ModelFailed("a request in this batch was refused, and `retry` is off")
    return error if error.status == 400 else error.within(f"model '{model}'")
