"""What runs in a worker process. It needs only numpy, and runs on Python 3.10 with numpy 1.26."""
