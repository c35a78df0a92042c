"""Joins sources, the codec and the container: whole encodes, decodes and checks."""
