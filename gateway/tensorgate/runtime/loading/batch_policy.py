"""Settling at load whether a model is batched, and in batches of what size."""

from tensorgate import tuning
from tensorgate.config.schema import ModelConfig
from tensorgate.errors import GatewayError, LoadError
from tensorgate.runtime.loading.batch_probe import Finding, probe_rows
from tensorgate.runtime.loading.run_cost import measure
from tensorgate.runtime.loading.sample_runs import SampleRunner
from tensorgate.runtime.scheduling.batch_sizing import BatchPolicy
from tensorgate.tensors.spec import TensorSpec


async def settle_batching(
    config: ModelConfig, is_plain_code: bool, samples: SampleRunner, outputs: list[TensorSpec]
) -> BatchPolicy:
    """Probes and times a model. Raises `LoadError` if the config asks for batches that mix rows."""
    batch, policy = config.batch, BatchPolicy(config.timeout, config.retry)

    def unbatched(reason: str) -> BatchPolicy:
        policy.reason = reason
        return policy

    if batch is not None and not batch.enabled:
        return unbatched("the config turns it off")
    if batch is None and is_plain_code:
        return unbatched("plain code is batched only when `batch` is set")
    if any(spec.fixed_rows == 1 for spec in samples.specs):
        return unbatched("it runs one row at a time")
    verdict = await probe_rows(samples, outputs, config.precision)
    is_proven = verdict.finding is Finding.INDEPENDENT
    if batch is not None and verdict.finding is Finding.MIXED:
        raise LoadError(f"batching would give wrong answers: {verdict.reason}; set `batch: false`", ["batch"])
    if not (is_proven or (batch is not None and verdict.finding is Finding.UNPROVEN)):
        return unbatched(verdict.reason)
    cost = None
    if is_proven and samples.free and not is_plain_code:
        try:
            cost = await measure(samples.time_run, samples.specs, samples.free)
        except GatewayError:
            return unbatched("it fails on a larger made-up batch")
    policy.reason = verdict.reason if is_proven else "the config turns it on"
    stated_rows = batch.max_size if batch else None
    policy.max_rows = stated_rows or (cost.best_rows if cost else tuning.DEFAULT_BATCH_ROWS)
    policy.max_wait = batch.max_wait_ms / 1000 if batch else 0
    policy.slice_rows = stated_rows or policy.slice_rows
    if cost:
        policy.slice_rows = stated_rows or max(policy.max_rows, int(tuning.SLICE_SECONDS / cost.per_row))
        seconds = tuning.BATCH_SECONDS_WITH_FREE_AXES if samples.has_free_axes else tuning.BATCH_SECONDS
        policy.max_seconds = 0 if batch else max(seconds, tuning.ROWS_TO_FIXED_COST * cost.fixed)
    return policy
