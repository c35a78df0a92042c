"""A report's values (`Report.as_dict`) as a line, a page, a table, CSV or JSON."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from tensorzip.cli.terminal import escaped, size_text, table
from tensorzip.core.settings import DEFAULT_NOISE

Values = Mapping[str, Any]

CSV_COLUMNS = (
    "file", "shape", "dtype", "ranks", "bytes", "ratio", "bits_per_sample", "mse", "psnr",
    "max_error", "rmse", "peak", "axes", "colour", "variable", "raw_bytes", "track_bytes",
    "source", "source_bytes", "source_ratio", "settings", "units", "bias", "noise",
    "error_over_noise",
)  # fmt: skip
_ERROR_TITLES = {
    "rmse": "RMSE",
    "max_error": "max error",
    "bias": "bias",
    "noise": "noise",
    "error_over_noise": "error/noise",
}
_FORMULA_STARTS = ("=", "+", "-", "@")


def json_line(values: Values) -> str:
    return json.dumps(values, allow_nan=False)


def one_line(values: Values, choice: str = "") -> str:
    """Sum up a file, as in: x 256 × ..., 20.1 kB, 9.7:1, error 0.25 × noise; chose ..."""
    if not values["raw_bytes"]:
        return f"{size_text(values['bytes'])}, carried exactly"
    variables, tracks = values.get("variables", ()), values["track_bytes"]
    file_ratio = values["source_ratio"] or 0
    # A PSNR is set by the range, so one outlier inflates it. It is shown if it is all there is, or
    # beside a target that is not the noise.
    follows_noise = bool(choice) or "--noise" in values["settings"].split()
    phrases = [
        _axes(values) if values["ranks"] or not variables else "",
        size_text(values["bytes"] - tracks),
        _ratio(values["ratio"]),
    ]
    choice = _main_choices(choice, values) if variables else choice
    # Where the choice states the error of several variables, none of them stands out.
    if variables and choice and (values["error_over_noise"] or 0) <= DEFAULT_NOISE:
        which = f" ({_count(variables)})"
    else:
        phrases += _quality(values, with_psnr=not (follows_noise and values["error_over_noise"]))
        which = _which_variable(values)
    clauses: list[Any] = [
        ", ".join(filter(None, phrases)) + which,
        tracks and f"plus {size_text(tracks)} of audio and subtitles",
        file_ratio >= 1 and f"{_ratio(file_ratio)} against the source file",
        0 < file_ratio < 1 and f"the file grew, {_growth(values)}",
        choice and f"chose {choice}",
    ]
    return "; ".join(filter(None, clauses))


def page(values: Values) -> list[str]:
    """List everything about one file."""
    file_ratio, variables = values["source_ratio"], values.get("variables", [values])
    rows = [
        ("file", values["file"]),
        ("source", ", ".join(filter(None, (values["source"], values["source_format"])))),
        ("settings", values["settings"] or "defaults"),
        ("bytes", f"{values['bytes']:,}"),
        ("tracks", values["track_bytes"] and f"{values['track_bytes']:,} of those bytes"),
        (
            "ratio",
            values["ratio"]
            and f"{_ratio(values['ratio'])} against {values['raw_bytes']:,} bytes of samples",
        ),
        (
            "file ratio",
            file_ratio
            and f"{_ratio(file_ratio)} against the source's {values['source_bytes']:,}"
            + ", so the file grew" * (file_ratio < 1),
        ),
    ]
    if not variables:
        proof = ", and the same as the original" * values["measured"]
        return _labelled([*rows, ("content", f"carried exactly{proof}")])
    rows += [
        ("bits/sample", _number(values["bits_per_sample"])),
        ("errors", "measured now" if values["measured"] else "as the encoder measured them"),
    ]
    details = [
        ("worst" if variables[1:] else "variable", values["variable"]),
        ("shape", f"{_joined(values['shape'], ' × ')} ({', '.join(values['axes'])})"),
        ("dtype", " ".join(filter(None, (values["dtype"], values["colour"])))),
        ("ranks", _joined(values["ranks"], ",") or "none fixed"),
        ("MSE", _number(values["mse"])),
        ("PSNR", f"{_psnr(values)} (peak {_number(values['peak'])})"),
        ("max error", _number(values["max_error"])),
    ]
    return [*_labelled(rows), "", *_labelled(details), "", *_error_table(variables)]


def overview(files: Sequence[Values]) -> list[str]:
    """Make a table with a row for each file."""
    titles = "file,shape,dtype,ranks,bytes,ratio,file ratio,bits/sample,MSE,PSNR"
    fields = list(_ERROR_TITLES)[1:]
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
            *(_number(values.get(field), 3) for field in fields),
        )
        for values in files
    ]
    return table([[*titles.split(","), *(_ERROR_TITLES[f] for f in fields)], *rows], left=4)


def times_noise(ratio: float) -> str:
    return f"{ratio:,.0f} × noise" if 10 <= ratio < 1e6 else f"{ratio:.2g} × noise"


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


def _quality(values: Values, with_psnr: bool) -> list[str]:
    if values["max_error"] == 0:
        return ["lossless"]
    over_noise = values["error_over_noise"]
    return [
        f"PSNR {_psnr(values)}" if with_psnr else "",
        f"error {times_noise(over_noise)}" if over_noise else "",
    ]


def _which_variable(values: Values) -> str:
    variables = values.get("variables", ())
    if not variables:
        return ""
    worst = f"{values['variable']}, the worst of " * any(each["max_error"] for each in variables)
    return f" ({worst}{_count(variables)})"


def _count(variables: Sequence[Values]) -> str:
    exact = sum(each["max_error"] == 0 for each in variables)
    return f"{len(variables)} variables" + f", {exact} exact" * (0 < exact < len(variables))


def _growth(values: Values) -> str:
    return f"from {size_text(values['source_bytes'])} to {size_text(values['bytes'])}"


def _main_choices(choice: str, values: Values) -> str:
    """Of several choices, name those with a loss. The line counts the exact variables already."""
    if choice and not any(each["max_error"] for each in values["variables"]):
        return "lossless"
    return " and ".join(each for each in choice.split("; ") if not each.startswith("lossless"))


def _labelled(rows: Sequence[tuple[str, Any]]) -> list[str]:
    return [f"{name:13}{text}" for name, text in rows if text]


def _error_table(variables: Sequence[Values]) -> list[str]:
    """Make a row for each variable, and below it one for each of its channels."""

    def errors(values: Values) -> list[str]:
        return [_number(values[field], 3) for field in _ERROR_TITLES]

    rows = [["variable", "shape", "dtype", "units", *_ERROR_TITLES.values(), "PSNR"]]
    for each in variables:
        units, shape = each["units"] or "-", _joined(each["shape"], "×")
        name = each["variable"] or "all"
        rows.append([name, shape, each["dtype"], units, *errors(each), _psnr(each)])
        rows += [[f"  {c['channel']}", "", "", units, *errors(c), ""] for c in each["channels"]]
    return table(rows, left=4)


def _psnr(values: Values) -> str:
    if values.get("psnr") is None:
        return "exact" if values.get("max_error", 0) == 0 else "undefined"
    return f"{values['psnr']:.2f} dB"


def _ratio(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio:.0f}:1" if ratio >= 100 else f"{ratio:.3g}:1"


def _number(number: float | None, digits: int = 5) -> str:
    if number is None:
        return "-"
    return f"{number:.0f}" if 10**digits - 1 <= abs(number) < 1e6 else f"{number:.{digits}g}"


def _joined(items: Sequence[Any] | None, between: str) -> str:
    return between.join(map(str, items or ()))
