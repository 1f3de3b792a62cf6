"""The whole mutation test of the verdict. The tests run a part of it, so it lives beside them."""

import subprocess
import sys


def main() -> None:
    print("One-line changes to a kernel, an infer119.c and its header, each also run on the host", flush=True)
    subprocess.run([sys.executable, "-m", "tests.support.mutation"], check=True, timeout=3600)
