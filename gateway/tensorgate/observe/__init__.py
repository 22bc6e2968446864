"""What the gateway tells about its own work: counts, timings, traces and logs."""
