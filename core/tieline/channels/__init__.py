"""Channels: their manifests, their bridges and the terminal."""
