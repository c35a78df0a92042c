"""Files that are written on one machine keep their promises on another.

python tests/other_machines/trade.py encode FOLDER
python tests/other_machines/trade.py check FOLDER...
"""

import json
import math
import platform
import sys
from pathlib import Path

import numpy as np
from encoder.cases import EFFORTS, Case, compress, errors_of
from encoder.clips import panning

import tensorzip


def jobs():
    arrays = {
        "i2": Case((30, 40, 50), "i2", offset=-0.5).build()[0],
        "i1": Case((150, 170), "i1", scale=1, offset=-0.5).build()[0],
        "f4": Case((30, 40, 50), "f4", holes="nan").build()[0],
        "f8": Case((9, 14, 17, 20), "f8", offset=30).build()[0],
        "moving": np.rint(255 * panning((17, 48, 64))).astype("u1"),
    }
    for name, array in arrays.items():
        span = errors_of(array, array).range
        for effort in EFFORTS:
            yield f"{name}-{effort}-psnr", array, {"effort": effort, "psnr": 42}
            yield f"{name}-{effort}-bound", array, {"effort": effort, "max_error": span / 100}
        yield f"{name}-tight", array, {"max_error": span / 1e6}
        yield f"{name}-model", array, {"max_error": span / 100, "ranks": 5}
        yield f"{name}-lossless", array, {"lossless": True}
        yield f"{name}-default", array, {}


def encode(folder):
    folder.mkdir(parents=True)
    for name, array, options in jobs():
        (folder / f"{name}.tzp").write_bytes(compress(array, **options | {"threads": 2}))
        np.savez(folder / f"{name}.npz", array=array, options=json.dumps(options))


def check(folder):
    paths = sorted(folder.glob("*.tzp"))
    assert paths, folder
    for path in paths:
        with np.load(path.with_suffix(".npz")) as saved:
            array, options = saved["array"], json.loads(str(saved["options"]))
        errors = errors_of(array, tensorzip.decompress(path))
        bound = options.get("max_error", 0 if "lossless" in options else math.inf)
        assert errors.largest <= bound, (path, errors)
        assert errors.psnr >= options.get("psnr", 0), (path, errors)
        assert math.isclose(errors.rmse, tensorzip.stats(path)["rmse"], rel_tol=0.01), path
    size = sum(path.stat().st_size for path in paths)
    print(f"{len(paths)} {folder.name} files of {size} bytes decode on {platform.machine()}")


if __name__ == "__main__":
    action, *folders = sys.argv[1:]
    for each in folders:
        {"encode": encode, "check": check}[action](Path(each))
