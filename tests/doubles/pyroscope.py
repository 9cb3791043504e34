"""Stands in for Pyroscope's push endpoint: pyroscope.py [CERTIFICATE KEY]

It prints its port, answers with the status in the file `status` if there is one, and otherwise
keeps each profile as N.pb.gz, with a line of its labels and headers in `pushed`. It has
Pyroscope's default limit of rate, which takes or refuses each series of a request by itself.
"""

import base64
import gzip
import json
import re
import ssl
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path

BYTES_A_SECOND, BURST_BYTES = 4 << 20, 2 << 20
numbers = count()
bucket = {"bytes": BURST_BYTES, "time": time.monotonic()}


def is_allowed(series):
    zipped = [base64.b64decode(sample["rawProfile"]) for sample in series["samples"]]
    size, now = sum(len(gzip.decompress(profile)) for profile in zipped), time.monotonic()
    left = min(bucket["bytes"] + (now - bucket["time"]) * BYTES_A_SECOND, BURST_BYTES)
    bucket.update(bytes=left - size if size <= left else left, time=now)
    return size <= left


def keep(series, headers):
    labels = {label["name"]: label["value"] for label in series["labels"]}
    assert len(labels) == len(series["labels"]) <= 30
    assert labels["__name__"] and labels["service_name"]
    assert all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in labels)
    for sample in series["samples"]:
        uuid.UUID(sample["ID"])
        path = Path(f"{next(numbers)}.pb.gz")
        path.write_bytes(base64.b64decode(sample["rawProfile"], validate=True))
        words = [f"{name}={value}" for name, value in sorted(labels.items())]
        with open("pushed", "a") as log:
            print(path, *words, headers["X-Scope-OrgID"], headers["Authorization"], file=log)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        assert self.path == "/push.v1.PusherService/Push"
        assert self.headers["Content-Type"] == "application/json"
        status = int(Path("status").read_text() or 503) if Path("status").exists() else 200
        for series in request["series"] if status == 200 else []:
            if is_allowed(series):
                keep(series, self.headers)
            else:
                status = 429
        self.send_response(status)
        self.end_headers()

    def log_message(self, *ignored):
        pass


server = HTTPServer(("127.0.0.1", 0), Handler)
if len(sys.argv) > 1:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[1:])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print("port", server.server_port, flush=True)
server.serve_forever()
