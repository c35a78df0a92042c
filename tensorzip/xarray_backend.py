"""The entry point by which xarray opens a .tzp. xarray loads it for every file, so it is light."""

import os
from typing import Any

from xarray import Dataset, DataTree
from xarray.backends import BackendEntrypoint


class TensorzipBackend(BackendEntrypoint):
    description = "Open .tzp files lazily, from a path, a URL or a file object"
    supports_groups = True
    open_dataset_parameters = (
        "filename_or_obj",
        "drop_variables",
        "mask_and_scale",
        "decode_times",
        "decode_timedelta",
        "decode_coords",
        "concat_characters",
        "use_cftime",
    )
    """xarray turns these off for `decode_cf=False`."""

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        given = filename_or_obj
        if isinstance(given, str | os.PathLike):
            return os.fsdecode(given).lower().endswith(".tzp")
        from tensorzip.core.versions import MAGIC

        if isinstance(given, bytes | memoryview):
            return given[: len(MAGIC)] == MAGIC
        if not (hasattr(given, "seekable") and given.seekable()):
            return False
        position = given.tell()
        try:
            given.seek(0)
            return given.read(len(MAGIC)) == MAGIC
        finally:
            given.seek(position)

    def open_dataset(self, filename_or_obj: Any, **options: Any) -> Dataset:
        """It takes xarray's own options, `group`, and those of `tensorzip.open`."""
        from tensorzip.integrations.xarray_datasets import open_groups

        return open_groups(filename_or_obj, with_children=False, **options)["/"]

    def open_groups_as_dict(self, filename_or_obj: Any, **options: Any) -> dict[str, Dataset]:
        from tensorzip.integrations.xarray_datasets import open_groups

        return open_groups(filename_or_obj, with_children=True, **options)

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> DataTree:
        return DataTree.from_dict(self.open_groups_as_dict(filename_or_obj, **options))
