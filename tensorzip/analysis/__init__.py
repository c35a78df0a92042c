"""Measuring and estimating: reports, comparisons with an original, sweeps and plots."""
