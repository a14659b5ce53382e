"""Files as people save them, read in batches of typed rows."""

from betahat.data.files.batching import lazy_batches
from betahat.data.files.file import File

__all__ = ["File", "lazy_batches"]
