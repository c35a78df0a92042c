"""NRRD, attached or detached."""
