"""Arrays, frames, files and Dask collections, each seen as blocks of coded rows."""
