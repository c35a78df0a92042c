"""Pictures of an encode's error and of a sweep. matplotlib is imported on first use."""

from tensorzip.analysis.plots.canvas import check_picture
from tensorzip.analysis.plots.curve import plot_sweep
from tensorzip.analysis.plots.report import plot_report

__all__ = ["check_picture", "plot_report", "plot_sweep"]
