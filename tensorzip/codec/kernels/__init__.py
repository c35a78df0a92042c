"""The serial loops of the codec, in Cython's pure-Python mode. They run without the GIL.

Each `.pxd` file declares what the module beside it offers to the other kernels.
"""

import os
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec

import numpy as np

WIDE_BUILDS = {"x86_v3": {"X86_V3", "AVX2"}, "x86_v4": {"X86_V4", "AVX512_SKX"}}
"""The folders of builds for wider vectors, with NumPy's newer and older name for the CPUs."""

_vectors = np.show_config("dicts")["SIMD Extensions"]
_features = {*_vectors.get("baseline", ()), *_vectors.get("found", ())}
# An import takes the first build that it finds along the package's path.
for _folder, _names in WIDE_BUILDS.items():
    if _features & _names:
        __path__.insert(0, os.path.join(__path__[-1], _folder))

_spec = find_spec(f"{__name__}.entropy")
if _spec is None or not str(_spec.origin).endswith(tuple(EXTENSION_SUFFIXES)):
    raise ImportError("tensorzip's kernels are not compiled: run pip install . in its folder")
