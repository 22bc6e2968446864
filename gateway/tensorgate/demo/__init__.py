"""The models of `tensorgate demo`. `scripts/` runs beside the frameworks, never in the gateway."""
