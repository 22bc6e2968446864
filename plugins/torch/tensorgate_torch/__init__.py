"""The PyTorch backend: exported programs, TorchScript files and Modules."""
