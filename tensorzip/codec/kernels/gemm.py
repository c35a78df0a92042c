"""The addresses of BLAS's matrix products, for kernels that call them without the GIL.

A brick holds thousands of small tiles, and going through `numpy.matmul` for each would keep the
threads queueing for the GIL. SciPy exports its BLAS to Cython for this purpose.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import scipy

_NAME = "scipy.linalg.cython_blas"


def capsules() -> dict[str, Any]:
    """Load the one extension module alone: importing all of `scipy.linalg` takes 0.15 s."""
    if _NAME in sys.modules:
        return sys.modules[_NAME].__pyx_capi__
    spec = PathFinder.find_spec(_NAME, [str(Path(scipy.__file__).with_name("linalg"))])
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    # A later ordinary import must still bind the module to its package.
    sys.modules.pop(_NAME, None)
    return module.__pyx_capi__
