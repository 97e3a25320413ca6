"""The experiments of the MRC paper (arXiv 2605.04333, section 5), scaled down to run on `sim`."""
