"""Lifting along the motion of a clip, which turns its frames into bands."""
