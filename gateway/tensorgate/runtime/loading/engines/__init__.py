"""Running a model on another engine than its framework: convert it, check it, time it, remember it."""
