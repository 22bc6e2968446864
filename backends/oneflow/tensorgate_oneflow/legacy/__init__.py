"""Runs `@flow.global_function` jobs, which no installable OneFlow has, eagerly on 0.9's operators."""
