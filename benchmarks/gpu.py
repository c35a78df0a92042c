"""Time HOOI on a GPU beside TensorLy on the same GPU, and `device="cuda"` beside the CPU.

    python benchmarks/gpu.py [--side 1024] [--rank 128]

The volume is a random field with a falling spectrum, made on the GPU.
"""

import argparse

import cupy
import tensorly
from measuring import header, row, timed
from tensorly.decomposition import tucker

import tensorzip


def field(side):
    noise = cupy.random.default_rng(0).standard_normal((side,) * 3, dtype=cupy.float32)
    z, x = (each(side).astype(cupy.float32) ** 2 for each in (cupy.fft.fftfreq, cupy.fft.rfftfreq))
    squared = z[:, None, None] + z[:, None] + x + 1e-5
    return cupy.fft.irfftn(cupy.fft.rfftn(noise) / squared, noise.shape, (0, 1, 2))


def psnr(volume, model):
    error = tensorly.tucker_to_tensor(tuple(model)) - volume
    return float(10 * cupy.log10(cupy.ptp(volume) ** 2 / cupy.square(error).mean(dtype=float)))


def finished(run):
    result = run()
    cupy.cuda.Device().synchronize()
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=1024)
    parser.add_argument("--rank", type=int, default=128)
    options = parser.parse_args()
    volume, ranks = field(options.side), [options.rank] * 3
    tensorly.set_backend("cupy")
    runs = {
        "tensorzip.hooi": lambda: tensorzip.hooi(volume, ranks),
        "TensorLy, defaults": lambda: tucker(volume, ranks),
        "TensorLy, randomised SVD": lambda: tucker(volume, ranks, svd="randomized_svd"),
        "TensorLy, random start": lambda: tucker(volume, ranks, init="random", random_state=0),
    }
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    header("Fit", "Seconds", "PSNR")
    for name, run in runs.items():
        try:
            seconds, model = timed(lambda run=run: finished(run), 2)
            row(name, f"{seconds:.3f}", f"{psnr(volume, model):.3f}")
        except (MemoryError, RuntimeError) as error:
            row(name, "failed", type(error).__name__)
        cupy.get_default_memory_pool().free_all_blocks()
    host = cupy.asnumpy(volume)
    for device in ("cuda", "cpu"):
        seconds, data = timed(lambda on=device: tensorzip.compress(host, ranks=ranks, device=on), 2)
        row(f"compress, {device}", f"{seconds:.3f}", f"{tensorzip.stats(data)['psnr']:.3f}")


if __name__ == "__main__":
    main()
