"""The numbers behind the gateway's heuristics, each with its reason.

They change how fast an answer comes, and never the answer. docs/performance.md has what each mechanism is
worth. The numbers past which a request is refused are in `limits.py`.
"""

# Where work runs. Sizes are in bytes of JSON, or what costs as much to read or write.

# Up to these sizes, doing the work on the event loop is quicker than handing it to a process.
INLINE_BODY_BYTES = 128 << 10
INLINE_OUTPUT_BYTES = 256 << 10
INLINE_REPLY_BYTES = 64 << 10
INLINE_BINARY_REPLY_BYTES = 8 << 20
# Larger work would hold up the small requests behind it, so it has a queue of its own in the codec pool.
LARGE_WORK_BYTES = 8 << 20
MODEL_WORKER_BODY_BYTES = 16 << 20
MODEL_WORKER_PIXELS = 16_000_000
# A binary tensor costs this many times less than JSON: a view, and at most a cast.
BINARY_DISCOUNT = 32

# A run costs as much as several small requests. So while a crowd of bodies for the bulk decoder is still
# growing, it gets further turns of the event loop, until it is worth a run.
CROWD, WORTH_A_RUN = 4, 26

# gRPC calls are held this long to share a batch. Holding pauses once none has come for the second time.
COALESCE_SECONDS, COALESCE_DRY_SECONDS = 0.002, 0.0006
# A hold that gathered one call is not tried again for this long, and a larger message is never held.
COALESCE_REST_SECONDS, COALESCE_BYTES = 0.1, 16 << 10

# Batch sizes.

# A batch stays within the shared memory that a channel keeps mapped.
MAX_BATCH_BYTES = 30 << 20
# For a model that was not timed at load.
DEFAULT_BATCH_ROWS = 64
# Work that takes longer than this dwarfs a call to a worker.
SLOW_SECONDS = 5e-4
# A batch's rows should cost this many times its fixed part, and it should not hold up the next for longer
# than this. An engine keeps kernels and buffers for every shape, so with free axes batches stay smaller.
ROWS_TO_FIXED_COST = 12
BATCH_SECONDS, BATCH_SECONDS_WITH_FREE_AXES = 0.1, 0.045
# A large request runs in slices of about this long, so that small ones pass between them.
SLICE_SECONDS = 0.05
# Of a request whose parts cannot share a tensor, this many are queued at a time.
PARTS_AT_ONCE = 64
# A document's pages are decoded as they are needed, one more than there are cores, and at most this many.
PAGES_AT_ONCE = 8
# Up to this many parts, such as the lines of a page, still count as a lone request.
FEW_PARTS = 32
# A lone worker is sent its next batch early, during a run of up to this many times the longest batch's time.
PREFETCH_RUNS = 2
# A queue this short is accepted however slow the model has lately been.
ALWAYS_QUEUED = 64
# Clients who give up twice within this many runs show that the queue is longer than they wait.
IMPATIENT_RUNS = 24

# Waking a core costs more than a quick call, so after this many lone calls both sides poll for this long.
LONE_CLIENT_RUNS, BUSY_WAIT_SECONDS = 8, 3e-4

# Replicas and threads.

SCALING_TICK_SECONDS = 0.1
# A long run counts wholly in the tick in which it ends, so loads are smoothed by this share a tick.
SMOOTHING = 0.3
# How long requests must queue before threads give way to replicas, and come singly before threads return.
CROWDED_SECONDS, QUIET_SECONDS = 0.25, 2
# A model that was used within this time still has a claim on the cores.
ACTIVE_SECONDS = 10
# What one model lets through is often the next one's load, which needs this long to show.
SETTLE_SECONDS = 2
# A spare worker costs only memory, and a new one seconds of loading.
RETIRE_SECONDS = 60
# The share of its time that a worker computes, above which another would help.
SATURATED = 0.8
# With fewer cores to spare, another worker only makes the batches smaller. Long runs lose little by that.
SPARE_CORES, SPARE_CORES_FOR_LONG_RUNS, LONG_RUN_SECONDS = 0.6, 0.2, 5e-3
# The kernel's networking, and a proxy or client on the same machine, grow with the gateway's own time.
GATEWAY_OVERHEAD = 1.5
# Less work than this for each thread does not pay for waking it, and engines gain little past the most.
SECONDS_PER_THREAD, MAX_THREADS = 3e-3, 16

# The codec pool.

# A burst that one worker clears in less is over before another could start.
CODEC_BACKLOG_SECONDS = 0.1
# A worker that has been on one task for longer is not counted on for others.
CODEC_LONG_SECONDS = 0.2
# After this long, a new worker costs less than going on for a client that has left.
CODEC_ABANDON_SECONDS = 1
