"""around.py COUNT SCRIPT: runs a shell command again and again, with a fault between the runs."""

import subprocess
import sys

import faults

for _ in range(faults.steps(int(sys.argv[1]))):
    faults.plant()
    subprocess.run(["sh", "-c", sys.argv[2]], check=True)
