"""Adds the golden files that are missing: `PYTHONPATH=tests python -m golden.generate`.

A file that exists is never written again. It stands for the files that users already have.
"""

import io
import tempfile
from itertools import chain
from pathlib import Path

import numpy as np
from golden import filter_cases, grid_cases, invalid_cases, motion_cases, valid_cases
from golden.files import FOLDER, tensorzip_results


def write_new(path, content):
    path.parent.mkdir(exist_ok=True)
    with open(path, "xb") as file:
        file.write(content)
    print("wrote", path.name, len(content))


def main():
    with tempfile.TemporaryDirectory() as sources:
        cases = valid_cases.cases(Path(sources)), motion_cases.cases(), filter_cases.cases()
        for name, drift, make in chain(*cases, grid_cases.cases()):
            path = FOLDER / "valid" / f"{name}.tzp"
            if not path.exists():
                data, expected = make(), io.BytesIO()
                np.savez_compressed(expected, drift=drift, **tensorzip_results(data))
                write_new(path.with_suffix(".npz"), expected.getvalue())
                write_new(path, data)
    if not (path := FOLDER / "chunks" / "grid.chunk").exists():
        data, decoded = grid_cases.chunk()
        np.save(path.with_suffix(".npy"), decoded)
        write_new(path, data)
    for error, files in chain(invalid_cases.cases().items(), grid_cases.invalid_cases().items()):
        for name, data in files.items():
            if not (path := FOLDER / "invalid" / f"{name}.{error}.tzp").exists():
                write_new(path, data)


if __name__ == "__main__":
    main()
