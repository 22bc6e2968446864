"""What the gateway keeps on disk between runs: folders that are made once, held while in use, and pruned."""
