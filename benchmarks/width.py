"""Time every feature through the API and the command, on synthetic inputs, small and large.

python benchmarks/width.py [--only SECTION ...] [--small] [--cpu]
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import width_access
import width_files
import width_targets
from commands import children_time
from width_bench import Bench

from tensorzip import TensorzipWarning

SECTIONS = {
    "targets": width_targets.time_targets,
    "models": width_targets.time_models,
    "kinds": width_targets.time_kinds,
    "names": width_targets.time_targets_by_name,
    "video": width_targets.time_video,
    "formats": width_files.time_formats,
    "dicom": width_files.time_dicom,
    "groups": width_files.time_zarr_groups,
    "trees": width_files.time_trees,
    "batch": width_files.time_batch,
    "commands": width_files.time_commands,
    "codec": width_access.time_zarr_codec,
    "xarray": width_access.time_xarray,
    "lazy": width_access.time_lazy_array,
    "http": width_access.time_http,
}


def processor_time():
    return time.process_time() + children_time()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=SECTIONS, help="run these sections")
    parser.add_argument("--small", action="store_true", help="leave out the large inputs")
    parser.add_argument("--cpu", action="store_true", help="give processor time, not wall time")
    options = parser.parse_args()
    warnings.simplefilter("ignore", TensorzipWarning)
    clock = processor_time if options.cpu else time.perf_counter
    for name in options.only or SECTIONS:
        print(f"\n## {name}, in ms\n")
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[name](Bench(Path(folder), options.small, clock))


if __name__ == "__main__":
    main()
