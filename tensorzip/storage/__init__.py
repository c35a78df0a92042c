"""Samples that wait in memory or in files, and the ways to cut them up anew."""
