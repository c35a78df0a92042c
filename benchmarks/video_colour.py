"""Colour clips with no flags beside x264 at CRF 18, without their audio."""

import re
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean

from commands import FFMPEG, TENSORZIP
from measuring import header, row

X264 = "-an", "-sn", "-fps_mode", "passthrough", "-c:v", "libx264", "-crf", "18"


def plane_scores(decoded, clip, metric):
    """Give ffmpeg's `psnr` or `ssim` of each plane. Frames are paired by number, not by time."""
    numbered = "settb=1/25,setpts=N"
    graph = f"[0:v]{numbered}[a];[1:v]{numbered}[b];[a][b]{metric}"
    command = *FFMPEG, "-v", "info", "-i", decoded, "-i", clip, "-an", "-lavfi", graph
    log = subprocess.run([*command, "-f", "null", "-"], check=True, capture_output=True).stderr
    summary = re.findall(rf"\] {metric.upper()} (.*)", log.decode(errors="replace"))[-1]
    return [float(value) for value in re.findall(r"\b[a-zA-Z]:(\S+)", summary)]


def compare(clip, folder):
    """Print a row for each codec, and return x264's bytes over ours."""
    ours, decoded, theirs = (Path(folder, name) for name in ("a.tzp", "a.y4m", "x264.mp4"))
    subprocess.run([TENSORZIP, "encode", clip, "--no-audio", "-qfo", ours], check=True)
    subprocess.run([TENSORZIP, "decode", ours, "-qfo", decoded], check=True)
    subprocess.run([*FFMPEG, "-i", clip, *X264, theirs], check=True)
    for name, coded, frames in ("tensorzip", ours, decoded), ("x264 CRF 18", theirs, theirs):
        psnrs = " / ".join(f"{each:.2f}" for each in plane_scores(frames, clip, "psnr"))
        ssims = " / ".join(f"{each:.4f}" for each in plane_scores(frames, clip, "ssim"))
        row(clip.name, name, coded.stat().st_size, psnrs, ssims)
    return theirs.stat().st_size / ours.stat().st_size


def print_colour(clips):
    header("Clip", "Codec", "Bytes", "PSNR of each plane", "SSIM of each plane")
    with tempfile.TemporaryDirectory() as folder:
        ratios = [compare(clip, folder) for clip in clips]
    print(f"\nx264's bytes over ours: {geometric_mean(ratios):.3f} (geometric mean)")
