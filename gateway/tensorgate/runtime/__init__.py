"""The core behind every protocol: route, steps and contract, batcher, worker."""
