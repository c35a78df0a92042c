"""Pictures of an encode's error and of a sweep. matplotlib is imported on first use."""

from tensorzip.plots.canvas import check_picture
from tensorzip.plots.curve import plot_sweep
from tensorzip.plots.report import plot_report

__all__ = ["check_picture", "plot_report", "plot_sweep"]
