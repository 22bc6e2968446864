"""Reading a repository's settings as the `inputs` and `outputs` of a config entry."""
