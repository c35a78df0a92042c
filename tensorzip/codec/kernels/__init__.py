"""The serial loops of the codec, in Cython's pure-Python mode. They run without the GIL.

Each `.pxd` file declares what the module beside it offers to the other kernels.
"""

from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec

_spec = find_spec(f"{__name__}.entropy")
if _spec is None or not str(_spec.origin).endswith(tuple(EXTENSION_SUFFIXES)):
    raise ImportError("tensorzip's kernels are not compiled: run pip install . in its folder")
