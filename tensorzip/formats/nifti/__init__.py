"""NIfTI-1, NIfTI-2 and Analyze, as one file or a pair. All but the samples is kept."""
