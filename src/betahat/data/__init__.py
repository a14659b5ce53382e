"""Sources of row blocks: arrays, frames, files and Dask, with formulas and their coding."""
