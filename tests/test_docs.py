"""The examples in the README and the docs run as they stand."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import imageio.v3 as imageio
import nibabel
import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def folder(tmp_path):
    """The samples, and the files that the pages use as stand-ins for a user's own."""
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    shutil.copy(ROOT / "samples" / "bunny.mp4", tmp_path / "clip.mp4")
    volume = np.load(ROOT / "samples" / "pines.npy")[:32, :48, :64]
    small = (volume >> 6).astype(np.uint8)
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), tmp_path / "scan.nii.gz")
    for name in ("head.raw", "bonsai_64x48x32_uint8.raw"):
        small.tofile(tmp_path / name)
    (tmp_path / "knee.vol").write_bytes(bytes(1024) + volume.astype(">i2").tobytes())
    (tmp_path / "slices").mkdir()
    for index, picture in enumerate(small[:6]):
        imageio.imwrite(tmp_path / "slices" / f"{index}_green.png", picture)
    return tmp_path


@pytest.mark.parametrize(
    ("page", "language"),
    [(page, language) for page in PAGES for language in RUNNERS if examples(page, language)],
    ids=lambda value: getattr(value, "name", value),
)
def test_examples_run(page, language, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        [*RUNNERS[language], "\n".join(examples(page, language))],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
