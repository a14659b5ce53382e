"""Regress many columns on the dummies of a few factors, without ever making the dummies."""
