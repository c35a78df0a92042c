"""Compiles the kernels: for any CPU of the platform, and again for x86's wider vectors.

Only setuptools runs this module. `__init__.py` picks among the builds when it is imported.
"""

import copy
import subprocess
import sysconfig
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension
from setuptools.command.build_ext import build_ext

OPTIMISED = ("-O3", "-g0")
# Python's own flags make integers wrap, which keeps loops from vectorising.
NO_WRAPPING = ("-fno-wrapv",)
UNTRAPPED = ("-fno-math-errno", "-fno-trapping-math", "-fno-signed-zeros")
FINITE = (*NO_WRAPPING, *UNTRAPPED, "-ffinite-math-only")
REORDERED = (*FINITE, "-fassociative-math")
# GCC would otherwise unroll a loop over 16 lanes before it tries to vectorise it.
WHOLE_LANES = (
    "--param=max-completely-peel-times=8",
    "-fno-loop-unroll-and-jam",
    "-fno-tree-loop-distribute-patterns",
)
FLAGS = {
    "compensation": (*NO_WRAPPING, "-fno-strict-aliasing"),
    "contexts": (*NO_WRAPPING, *WHOLE_LANES),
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
    "predict": REORDERED,
    "predictor_fit": REORDERED,
    "ranks": REORDERED,
    "restoring": FINITE,
    "trellis": REORDERED,
}
VECTORISED = {
    *("compensation", "contexts", "cores", "diagonals", "errors", "fibres", "fit", "lanes"),
    *("learn", "matching", "passes", "predict", "predictor_fit", "ranks", "restoring", "trellis"),
}
WIDE_BUILDS = {
    "x86_v3": (
        ("-march=x86-64-v3", "-DVECTOR_BYTES=32"),
        {*VECTORISED, "ans", "entropy", "factors"},
    ),
    "x86_v4": (("-march=x86-64-v4", "-mprefer-vector-width=512", "-DVECTOR_BYTES=64"), VECTORISED),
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
        self._known = self._known_flags(chain(OPTIMISED, *FLAGS.values(), *wide_flags))
        self._remove_old_wide_builds()
        super().build_extensions()

    def build_extension(self, kernel: Extension) -> None:
        folder, generated = _folder(kernel), Path(kernel.sources[0]).with_suffix(".c")
        wide_flags = WIDE_BUILDS[folder][0] if folder else ()
        if not self._known.issuperset(wide_flags):
            return
        wanted = (*OPTIMISED, *FLAGS.get(_stem(kernel), ()), *wide_flags)
        flags = [flag for flag in wanted if flag in self._known]
        # Each build has a copy of its own, since object files are named after their sources.
        # The copy names the compiler and its flags, so that a change of them compiles it again.
        source = Path(self.build_temp, folder, generated.name)
        text = generated.read_bytes() + f"// {[*self._command(), *flags]}\n".encode()
        if not source.exists() or source.read_bytes() != text:
            source.parent.mkdir(parents=True, exist_ok=True)
            source.write_bytes(text)
        own = copy.copy(kernel)
        own.sources, own.extra_compile_args = [str(source)], flags
        own.define_macros = [] if folder else [("VECTOR_BYTES", "16")]
        super().build_extension(own)

    def copy_extensions_to_source(self) -> None:
        for kernel in self.extensions:
            (Path(kernel.sources[0]).parent / _folder(kernel)).mkdir(exist_ok=True)
        self._remove_old_wide_builds()
        super().copy_extensions_to_source()

    def _remove_old_wide_builds(self) -> None:
        """One that is no longer made would be imported instead of the current narrow one."""
        for folder, (flags, names) in WIDE_BUILDS.items():
            for kernel in self.extensions:
                is_made = _stem(kernel) in names and self._known.issuperset(flags)
                if not is_made and not _folder(kernel):
                    path = self.get_ext_fullpath(_wide(kernel, folder).name)
                    Path(path).unlink(missing_ok=True)

    def _command(self) -> list[str]:
        """The compiler with Python's flags, if it takes flags in GCC's style."""
        return [] if self.compiler.compiler_type == "msvc" else self.compiler.compiler_so

    def _known_flags(self, flags: Iterable[str]) -> set[str]:
        """Those that add nothing to what the compiler says. The user sees none of it."""
        if not self._command():
            return set()
        probe = Path(self.build_temp, "probe.c")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.write_text("extern int probe;\n")

        def answer(*flag: str) -> tuple[int, bytes]:
            command = [*self._command(), *flag, "-c", str(probe), "-o", f"{probe}.o"]
            done = subprocess.run(command, capture_output=True)
            return done.returncode, done.stderr

        # A flag is tried after those before it, since GCC objects to some that stand alone.
        usual, known = answer(), list[str]()
        for flag in dict.fromkeys(flags):
            if answer(*(each for each in known if each.startswith("-f")), flag) == usual:
                known.append(flag)
        return set(known)


def _wide(kernel: Extension, folder: str) -> Extension:
    package, _, stem = kernel.name.rpartition(".")
    return Extension(f"{package}.{folder}.{stem}", list(kernel.sources), optional=True)


def _stem(kernel: Extension) -> str:
    return kernel.name.rpartition(".")[2]


def _folder(kernel: Extension) -> str:
    parent = kernel.name.split(".")[-2]
    return parent if parent in WIDE_BUILDS else ""
