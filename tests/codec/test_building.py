"""Which flags a compiler gets."""

import shutil
from types import SimpleNamespace

import pytest
from setuptools import Distribution

from tensorzip.codec.kernels.building import REORDERED, BuildKernels


@pytest.mark.skipif(not shutil.which("cc"), reason="it needs a compiler in GCC's style")
def test_flags_that_need_each_other_are_kept_and_unknown_ones_are_not(tmp_path):
    build = BuildKernels(Distribution())
    build.build_temp = str(tmp_path)
    build.compiler = SimpleNamespace(compiler_type="unix", compiler_so=["cc"])
    assert build._known_flags(["-fno-such-flag", *REORDERED]) == set(REORDERED)
