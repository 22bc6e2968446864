"""A model as its clients see it: its signature with the config's names, kinds of input and steps."""
