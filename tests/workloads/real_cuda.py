"""Load NVIDIA's real libraries, which fail every call without a GPU, and count their breakpoints.

Usage: real_cuda.py LIBCUDA LIBCUDART
"""

import ctypes
import os
import sys


def count_breakpoints(path):
    """Count the bytes of the library's code that differ from its file."""
    count = 0
    with open("/proc/self/maps") as maps, open(path, "rb") as file:
        for line in maps:
            addresses, permissions, offset = line.split()[:3]
            if "x" not in permissions or line.split()[-1] != os.path.realpath(path):
                continue
            start, end = (int(address, 16) for address in addresses.split("-"))
            file.seek(int(offset, 16))
            for page in range(start, end, 4096):
                live, original = ctypes.string_at(page, 4096), file.read(4096)
                if live != original:
                    count += sum(live[i] != byte for i, byte in enumerate(original))
    return count


def main():
    driver, runtime = (ctypes.CDLL(path) for path in sys.argv[1:3])
    pointer = ctypes.c_void_p()
    print("ready", flush=True)
    input()
    for _ in range(7):
        driver.cuMemAlloc_v2(ctypes.byref(pointer), 4096)
    for _ in range(5):
        driver.cuStreamSynchronize(None)
    for _ in range(3):
        runtime.cudaMalloc(ctypes.byref(pointer), 4096)
    for _ in range(2):
        runtime.cudaDeviceSynchronize()
    print("breakpoints", *(count_breakpoints(path) for path in sys.argv[1:3]), flush=True)
    input()


main()
