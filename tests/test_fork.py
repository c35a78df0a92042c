"""A child that is forked while another thread compresses can compress too."""

import subprocess
import sys

SCRIPT = """
import os, signal, sys, threading, time
import numpy as np, tensorzip

array = np.cumsum(np.sin(np.arange(24**3, dtype="f4") ** 2).reshape(24, 24, 24), 0)

def work():
    assert abs(tensorzip.decompress(tensorzip.compress(array, max_error=0.1)) - array).max() <= 0.1

def work_for_ever():
    while True:
        work()

sys.setswitchinterval(1e-5)
threading.Thread(target=work_for_ever, daemon=True).start()
while "tensorzip.api" not in sys.modules:  # The first child is forked during this import.
    time.sleep(0.001)
for _ in range(40):
    if not (child := os.fork()):
        signal.alarm(60)
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
os._exit(0)
"""


def test_no_child_hangs():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
