"""SZ3, SPERR and zfp from imagecodecs, and the sizes that were recorded for all peers."""

import csv
import math
from pathlib import Path

import imagecodecs
import numpy as np
from measuring import psnr, value_range

RECORDED = Path(__file__).with_name("peer_sizes.csv")
NAMES = {"tthresh": "TTHRESH", "sperr": "SPERR", "sz3": "SZ3", "zfp": "zfp"}
LIVE = ("sperr", "sz3", "zfp")


def rows_of(table, name):
    """Read an array's rows of a table of sizes, without their empty cells."""
    with open(table) as file:
        rows = [each for each in csv.DictReader(file) if each["array"] == name]
    return [
        {
            key: text if key in ("array", "group") else int(text)
            for key, text in each.items()
            if text
        }
        for each in rows
    ]


def recorded_rows(name, array):
    """Read an array's rows of peer_sizes.csv. An array that has none gets rows with no sizes."""
    levels = (35, 40, 45) if array.dtype == np.uint8 else (45, 60, 80)
    unknown = [{"array": name, "group": "other", "psnr": level} for level in levels]
    return rows_of(RECORDED, name) or unknown


class Peer:
    """One peer on one array. Integers go in as float32, and SPERR gets 4-D folded to 3-D."""

    def __init__(self, name, array, pointwise=False, threads=2):
        self.name, self.array, self.pointwise, self.threads = name, array, pointwise, threads
        floats = array.astype(np.float64 if array.dtype == np.float64 else np.float32)
        fold = array.ndim > (3 if name == "sperr" else 4)
        self.floats = floats.reshape(-1, *array.shape[-2:]) if fold else floats

    def encode(self, error):
        """`error` is the pointwise bound, or for SPERR otherwise about the RMSE."""
        if self.name == "sz3":
            return imagecodecs.sz3_encode(self.floats, mode="abs", abs=error)
        if self.name == "zfp":
            return imagecodecs.zfp_encode(self.floats, mode="a", level=error)
        level = error if self.pointwise else 20 * math.log10(value_range(self.array) / error)
        mode = "pwe" if self.pointwise else "psnr"
        return imagecodecs.sperr_encode(
            self.floats, level=level, mode=mode, numthreads=self.threads
        )

    def decode(self, data):
        if self.name == "sz3":
            return imagecodecs.sz3_decode(data, self.floats.shape, self.floats.dtype)
        if self.name == "zfp":
            return imagecodecs.zfp_decode(data)
        return imagecodecs.sperr_decode(data, numthreads=self.threads)

    def setting_for(self, target):
        """Search for the setting whose PSNR is nearest `target`, and estimate the size there."""
        error, tried = 2 * value_range(self.array) * 10 ** (-target / 20), []
        for _ in range(6):
            data = self.encode(error)
            decoded = np.clip(self.decode(data), self.array.min(), self.array.max())
            decoded = decoded if self.array.dtype.kind == "f" else np.rint(decoded)
            miss = min(psnr(self.array, decoded.reshape(self.array.shape)) - target, 30)
            tried.append((miss, error, len(data)))
            if abs(miss) < 0.1:
                break
            last = tried[-2] if len(tried) > 1 and tried[-2][0] != miss else None
            slope = (last[0] - miss) / math.log10(error / last[1]) if last else 18
            error *= 10 ** (miss / min(max(slope, 6), 30))
        misses, _, sizes = zip(*sorted(tried), strict=True)
        nearest = min(tried, key=lambda each: abs(each[0]))
        return nearest[1], math.exp(np.interp(0, misses, np.log(sizes)))
