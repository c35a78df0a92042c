"""Compiles the kernels: for any CPU of the platform, and again for x86's wider vectors.

Only setuptools runs this module. `__init__.py` picks among the builds when it is imported.
"""

import copy
import shutil
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

OPTIMISED = ("-O3", "-g0")
# Python's own flags make integers wrap, which keeps loops from vectorising.
NO_WRAPPING = ("-fno-wrapv",)
UNTRAPPED = ("-fno-math-errno", "-fno-trapping-math", "-fno-signed-zeros")
FINITE = (*NO_WRAPPING, *UNTRAPPED, "-ffinite-math-only")
REORDERED = (*FINITE, "-fassociative-math")
# GCC would otherwise unroll a loop over 16 lanes before it tries to vectorise it.
WHOLE_LANES = ("--param=max-completely-peel-times=8",)
FLAGS = {
    "compensation": (*NO_WRAPPING, "-fno-strict-aliasing"),
    "cores": (*UNTRAPPED, "-fassociative-math"),
    "diagonals": (*FINITE, *WHOLE_LANES),
    "errors": REORDERED,
    "fibres": REORDERED,
    "filling": NO_WRAPPING,
    "fit": REORDERED,
    "lanes": (*FINITE, *WHOLE_LANES),
    "learn": REORDERED,
    "matching": REORDERED,
    "motion_search": REORDERED,
    "passes": (*NO_WRAPPING, *UNTRAPPED[:2]),
    "ranks": REORDERED,
    "restoring": FINITE,
    "trellis": REORDERED,
}
WIDE_BUILDS = {
    "x86_v3": (("-march=x86-64-v3",), {"ans", "diagonals", "errors", "lanes", "passes"}),
    "x86_v4": (
        ("-march=x86-64-v4", "-mprefer-vector-width=512"),
        {"diagonals", "errors", "lanes", "passes"},
    ),
}
"""For each folder, its flags and the kernels that gain enough from them."""


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        kernels = self.distribution.ext_modules
        if sysconfig.get_platform().endswith("x86_64") and not any(map(_folder, kernels)):
            kernels += [
                _wide(kernel, folder)
                for folder, (_, names) in WIDE_BUILDS.items()
                for kernel in kernels
                if _stem(kernel) in names
            ]
        super().finalize_options()

    def build_extensions(self) -> None:
        cythonize([kernel for kernel in self.extensions if not _folder(kernel)], quiet=True)
        wide_flags = (flags for flags, _ in WIDE_BUILDS.values())
        self._known = set(filter(self._knows, set().union(OPTIMISED, *FLAGS.values(), *wide_flags)))
        super().build_extensions()

    def build_extension(self, kernel: Extension) -> None:
        folder, generated = _folder(kernel), Path(kernel.sources[0]).with_suffix(".c")
        wide_flags = WIDE_BUILDS[folder][0] if folder else ()
        if not self._known.issuperset(wide_flags):
            return
        # Each build has a copy of its own, since object files are named after their sources.
        source = Path(self.build_temp, folder, generated.name)
        source.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(generated, source)
        own = copy.copy(kernel)
        own.sources, own.depends = [str(source)], [__file__]
        flags = (*OPTIMISED, *FLAGS.get(_stem(kernel), ()), *wide_flags)
        own.extra_compile_args = [flag for flag in flags if flag in self._known]
        super().build_extension(own)

    def copy_extensions_to_source(self) -> None:
        for kernel in self.extensions:
            (Path(kernel.sources[0]).parent / _folder(kernel)).mkdir(exist_ok=True)
        super().copy_extensions_to_source()

    def _knows(self, flag: str) -> bool:
        """Whether the compiler takes a flag without a warning. All are in GCC's style."""
        if self.compiler.compiler_type == "msvc":
            return False
        probe = Path(self.build_temp, "probe.c")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.write_text("extern int probe;\n")
        try:
            self.compiler.compile([str(probe)], self.build_temp, extra_postargs=[flag, "-Werror"])
        except CompileError:
            return False
        return True


def _wide(kernel: Extension, folder: str) -> Extension:
    package, _, stem = kernel.name.rpartition(".")
    return Extension(f"{package}.{folder}.{stem}", list(kernel.sources), optional=True)


def _stem(kernel: Extension) -> str:
    return kernel.name.rpartition(".")[2]


def _folder(kernel: Extension) -> str:
    parent = kernel.name.split(".")[-2]
    return parent if parent in WIDE_BUILDS else ""
