"""Pictures: files and pixel arrays in, upright 8-bit HWC pixels out."""
