"""The pre- and post-processing of Paddle's toolkits, as steps.

They run wherever bodies are decoded. OpenCV is imported where it is used, so that the gateway's own process
does without it.
"""
