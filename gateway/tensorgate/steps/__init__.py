"""Steps: what is done to an input before the model, or to an output after it."""
