"""Encodes and decodes of files and trees, for the commands and for Python. Nothing here prints."""
