"""Turning a model's config entry into running workers."""
