"""Tucker compression for video and volumes.

Names are imported on first use, so that the command starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tensorzip.core.forking import wait_for_imports_at_fork

if TYPE_CHECKING:
    from tensorzip.api import compress, decompress, open, read_model, stats, verify
    from tensorzip.errors import (
        ArgumentError,
        BatchError,
        DamagedError,
        InputError,
        LimitError,
        MissingLibraryError,
        NewerVersionError,
        NotTzpError,
        OutputError,
        TargetError,
        TensorzipError,
        TensorzipWarning,
    )
    from tensorzip.file_api import decode, encode
    from tensorzip.lazy import LazyArray
    from tensorzip.tensor import (
        CPModel,
        TuckerModel,
        cp_als,
        fold,
        hooi,
        hosvd,
        incremental_cp,
        incremental_hooi,
        mode_product,
        unfold,
        usable_ranks,
    )

__all__ = [
    "ArgumentError",
    "BatchError",
    "CPModel",
    "DamagedError",
    "InputError",
    "LazyArray",
    "LimitError",
    "MissingLibraryError",
    "NewerVersionError",
    "NotTzpError",
    "OutputError",
    "TargetError",
    "TensorzipError",
    "TensorzipWarning",
    "TuckerModel",
    "compress",
    "cp_als",
    "decode",
    "decompress",
    "encode",
    "fold",
    "hooi",
    "hosvd",
    "incremental_cp",
    "incremental_hooi",
    "mode_product",
    "open",
    "read_model",
    "stats",
    "unfold",
    "usable_ranks",
    "verify",
]

wait_for_imports_at_fork()


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in ("errors", "api", "tensor", "file_api"):
            found = importlib.import_module(f"{__name__}.{module}")
            if hasattr(found, name):
                globals()[name] = getattr(found, name)
                return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
