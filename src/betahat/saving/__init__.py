"""The model file. docs/model-file.md describes its format."""

from betahat.saving.file import load, save

__all__ = ["load", "save"]
