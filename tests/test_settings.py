import numpy as np
import pytest

from tensorzip import ArgumentError
from tensorzip.core.settings import Settings, parse_size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"psnr": 40, "ratio": 9}, "--psnr and --ratio each set the quality"),
        ({"ranks": 3, "rel_error": 0.1}, "--rel-error and --ranks"),
        ({"size": 900, "max_error": 1}, "cannot go with --size"),
        ({"lossless": True, "psnr": 40}, "cannot go with --psnr"),
        ({"lossless": True, "max_error": 1}, "give only one"),
        ({"psrn": 40}, "psrn is not an option"),
        ({"psnr": 0}, "--psnr must be a finite number above 0"),
        ({"psnr": "40"}, "--psnr must be"),
        ({"psnr": True}, "--psnr must be"),
        ({"rmse": np.nan}, "--rmse must be"),
        ({"ratio": np.inf}, "--ratio must be"),
        ({"max_error": -1}, "--max-error must be a finite number of 0 or more"),
        ({"size": 0}, "--size must be"),
        ({"size": "large"}, "like 500kB"),
        ({"ranks": (4, 0)}, "--ranks must be whole numbers of 1 or more"),
        ({"ranks": 2.5}, "--ranks must be"),
        ({"ranks": ()}, "--ranks must be"),
        ({"effort": "slow"}, "one of fastest, fast, default, max"),
        ({"fill_value": "x"}, "--fill-value must be a number"),
        ({"tile": 8}, "needs --ranks"),
        ({"ranks": 3, "core_bits": 8}, "needs --quantizer"),
        ({"ranks": 3, "quantizer": "log", "core_bits": 40}, "from 2 to 28"),
        ({"ranks": 3, "model": "hosvd", "max_iter": 2}, "does not iterate"),
        ({"ranks": 3, "model": "hosvd", "blocks": 2}, "--blocks needs"),
        ({"ranks": (3, 3), "model": "cp"}, "one number"),
    ],
)
def test_a_bad_option_is_named_with_what_it_accepts(options, message):
    with pytest.raises(ArgumentError, match=message):
        Settings.of(**options)


@pytest.mark.parametrize(
    ("text", "size"),
    [("900", 900), ("2MB", 2_000_000), ("1.5 GiB", 3 << 29), ("500k", 500_000), ("1e6", 10**6)],
)
def test_sizes(text, size):
    assert parse_size(text) == Settings.of(size=text).size == size


def test_numpy_values_are_taken():
    given = Settings.of(
        ranks=np.array([4, 5]), max_error=np.float32(0.5), fill_value=np.array([1, 2])
    )
    assert given == Settings(ranks=(4, 5), max_error=0.5, fill_value=(1, 2))
    assert Settings.of(ranks=np.array(4), fill_value=np.array(1)) == Settings.of(
        ranks=4, fill_value=1
    )


def test_the_text_is_the_flags_that_differ_from_the_defaults():
    assert str(Settings.of(psnr=None, effort="default")) == ""
    assert str(Settings.of(rmse=4.3e-06, effort="max")) == "--rmse 4.3e-06 --effort max"
    assert str(Settings.of(ranks=[4, 5], max_error=2)) == "--ranks 4,5 --max-error 2"
