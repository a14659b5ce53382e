"""Files as people save them, read in batches of typed rows."""

from betahat.files.batching import lazy_batches
from betahat.files.file import File

__all__ = ["File", "lazy_batches"]
