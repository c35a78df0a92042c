"""A report's values (`Report.as_dict`) as a line, a page, a table, CSV or JSON."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from tensorzip.cli.terminal import escaped, size_text, table

Values = Mapping[str, Any]

CSV_COLUMNS = (
    "file", "shape", "dtype", "ranks", "bytes", "ratio", "bits_per_sample", "mse", "psnr",
    "max_error", "rmse", "peak", "axes", "colour", "variable", "raw_bytes", "track_bytes",
    "source", "source_bytes", "source_ratio", "settings",
)  # fmt: skip
_FORMULA_STARTS = ("=", "+", "-", "@")


def json_line(values: Values) -> str:
    return json.dumps(values, allow_nan=False)


def one_line(values: Values, choice: str = "") -> str:
    """Sum up a file, as in: width 256 (rank 40) × ..., 20.1 kB, 99.7:1, PSNR 32.03 dB."""
    if not values["raw_bytes"]:
        return f"{size_text(values['bytes'])}, carried exactly"
    count, tracks = len(values.get("variables", ())), values["track_bytes"]
    phrases = [
        _axes(values) if "shape" in values else "",
        size_text(values["bytes"] - tracks),
        _ratio(values["ratio"]),
        _quality(values) if "shape" in values else "",
    ]
    return (
        ", ".join(filter(None, phrases))
        + (f" ({values['variable']}, the worst of {count} variables)" if count else "")
        + (f"; plus {size_text(tracks)} of audio and subtitles" if tracks else "")
        + (f"; chose {choice}" if choice else "")
    )


def page(values: Values) -> list[str]:
    """List everything about one file."""
    rows = [
        ("file", values["file"]),
        ("source", ", ".join(filter(None, (values["source"], values["source_format"])))),
        ("settings", values["settings"] or "defaults"),
        ("bytes", f"{values['bytes']:,}"),
        ("tracks", values["track_bytes"] and f"{values['track_bytes']:,} of those bytes"),
        ("ratio", f"{_ratio(values['ratio'])} against {values['raw_bytes']:,} bytes of samples"),
        (
            "file ratio",
            values["source_ratio"]
            and f"{_ratio(values['source_ratio'])} against the source's {values['source_bytes']:,}",
        ),
        ("bits/sample", _number(values["bits_per_sample"])),
        ("errors", "measured now" if values["measured"] else "as the encoder measured them"),
    ]
    lines = [f"{name:13}{text}" for name, text in rows if text]
    for variable in values.get("variables", [values]):
        rows = [
            ("variable", variable["variable"]),
            ("shape", f"{_joined(variable['shape'], ' × ')} ({', '.join(variable['axes'])})"),
            ("dtype", " ".join(filter(None, (variable["dtype"], variable["colour"])))),
            ("ranks", _joined(variable["ranks"], ",") or "none fixed"),
            ("MSE", _number(variable["mse"])),
            ("PSNR", f"{_psnr(variable)} (peak {_number(variable['peak'])})"),
            ("max error", _number(variable["max_error"])),
        ]
        lines += ["", *(f"{name:13}{text}" for name, text in rows if text)]
    return lines


def overview(files: Sequence[Values]) -> list[str]:
    """Make a table with a row for each file."""
    titles = "file,shape,dtype,ranks,bytes,ratio,file ratio,bits/sample,MSE,PSNR,max error"
    rows = [
        (
            values["file"],
            _joined(values.get("shape"), "×"),
            values.get("dtype", ""),
            _joined(values.get("ranks"), ",") or "-",
            f"{values['bytes']:,}",
            _ratio(values["ratio"]),
            _ratio(values["source_ratio"]),
            _number(values["bits_per_sample"]),
            _number(values.get("mse")),
            _psnr(values),
            _number(values.get("max_error")),
        )
        for values in files
    ]
    return table([titles.split(","), *rows], left=4)


def csv_lines(files: Sequence[Values]) -> list[str]:
    text = io.StringIO()
    rows = ([_cell(values.get(column)) for column in CSV_COLUMNS] for values in files)
    csv.writer(text, lineterminator="\n").writerows([CSV_COLUMNS, *rows])
    return text.getvalue().splitlines()


def _cell(value: Any) -> Any:
    """Format a value so that a spreadsheet will not run it as a formula."""
    value = _joined(value, " ") if isinstance(value, list) else value
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(_FORMULA_STARTS) + escaped(value)


def _axes(values: Values) -> str:
    axes = [f"{name} {n}" for name, n in zip(values["axes"], values["shape"], strict=True)]
    ranks, colour = values["ranks"] or [], values["colour"]
    axes += [colour] if colour else []
    if len(ranks) == 1:
        return f"{' × '.join(axes)} (CP rank {ranks[0]})"
    ranked = [f"{axis} (rank {rank})" for axis, rank in zip(axes, ranks, strict=False)]
    return " × ".join(ranked + axes[len(ranked) :])


def _quality(values: Values) -> str:
    return "lossless" if values["max_error"] == 0 else f"PSNR {_psnr(values)}"


def _psnr(values: Values) -> str:
    if values.get("psnr") is None:
        return "exact" if values.get("max_error") == 0 else "undefined"
    return f"{values['psnr']:.2f} dB"


def _ratio(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio:.0f}:1" if ratio >= 100 else f"{ratio:.3g}:1"


def _number(number: float | None) -> str:
    return "-" if number is None else f"{number:.5g}"


def _joined(items: Sequence[Any] | None, between: str) -> str:
    return between.join(map(str, items or ()))
