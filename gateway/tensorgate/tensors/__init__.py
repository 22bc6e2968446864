"""Dtypes, shapes and made-up tensors. It needs only numpy, so it runs beside any framework."""
