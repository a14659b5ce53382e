"""Threads, progress and safe writes: what any long computation needs from the machine."""
