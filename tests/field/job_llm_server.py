"""job_llm_server.py MODEL: asks llama.cpp's server for completions."""

import json
import subprocess
import sys
import time
import urllib.request

import faults

PORT = 18474


def complete(number):
    body = {"prompt": [5, 6, 7 + number], "n_predict": 64, "temperature": 0, "ignore_eos": True}
    request = urllib.request.Request(
        f"http://127.0.0.1:{PORT}/completion", json.dumps(body).encode()
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["tokens_predicted"]


def await_server():
    while server.poll() is None:
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{PORT}/health").close()
        except OSError:
            time.sleep(0.05)


options = f"--host 127.0.0.1 --port {PORT} --cache-ram 0 -t {faults.threads()}"
with subprocess.Popen(["llama-server", "-m", sys.argv[1], *options.split()]) as server:
    try:
        await_server()
        for number in range(faults.steps(40)):
            faults.plant()
            print("result", complete(number))
    finally:
        server.terminate()
