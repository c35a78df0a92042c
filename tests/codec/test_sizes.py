"""The samples compress as well as they did. Each limit is 1.5% above the size last measured.

A change that makes files smaller should lower the limits with it.
"""

from pathlib import Path

import pytest
from click.testing import CliRunner

import tensorzip
from tensorzip.cli import main

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture
def encode(tmp_path):
    def run(name, options):
        output = tmp_path / "sample.tzp"
        arguments = ["encode", str(SAMPLES / name), "-o", str(output), "--no-audio"]
        result = CliRunner().invoke(main, [*arguments, *options.split()])
        assert result.exit_code == 0, result.output
        return output

    return run


@pytest.mark.parametrize(
    ("name", "options", "most_bytes"),
    [
        ("pines.npy", "--psnr 45 --effort fastest", 139_190),
        ("pines.npy", "--psnr 45 --effort fast", 72_910),
        ("pines.npy", "--psnr 45 --effort default", 64_580),
        ("pines.npy", "--psnr 45 --effort max", 52_610),
        ("pines.npy", "--lossless", 650_600),
        ("bunny.mp4", "--psnr 38 --effort fastest", 309_800),
        ("bunny.mp4", "--psnr 38 --effort fast", 72_490),
        ("bunny.mp4", "--psnr 38 --effort default", 58_130),
        ("bunny.mp4", "--psnr 38 --effort max", 53_980),
        ("bunny.mp4", "--lossless", 3_926_000),
    ],
)
def test_size_at_a_quality(encode, name, options, most_bytes):
    assert encode(name, options).stat().st_size <= most_bytes


@pytest.mark.parametrize(
    ("name", "options", "most_bytes", "least_psnr"),
    [
        ("pines.npy", "--ranks 40,40,10", 11_300, 36.48),
        ("pines.npy", "--ranks 40,40,10 --model hosvd", 11_320, 36.44),
        ("pines.npy", "--ranks 40 --model cp", 7_470, 35.04),
        ("bunny.mp4", "--ranks 80,60,20", 105_700, 29.2),
    ],
)
def test_size_and_psnr_at_fixed_ranks(encode, name, options, most_bytes, least_psnr):
    """A worse fit could give a smaller file, so the PSNR may fall by no more than 0.02 dB."""
    output = encode(name, options)
    assert output.stat().st_size <= most_bytes
    assert tensorzip.stats(output)["psnr"] >= least_psnr
