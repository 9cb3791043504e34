"""Serves the nearest of 100,000 vectors on loopback. The guide profiles it while it runs."""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import torch

PORT = 8321
IS_FIXED = "--fixed" in sys.argv

torch.manual_seed(0)
torch.set_num_threads(1)
VECTORS = torch.randn(100_000, 128)
UNIT_VECTORS = torch.nn.functional.normalize(VECTORS)


def nearest(query: torch.Tensor) -> int:
    index = UNIT_VECTORS if IS_FIXED else torch.nn.functional.normalize(VECTORS)
    return int((index @ query).argmax())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        with torch.profiler.record_function("request"):
            found = nearest(torch.randn(128))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d\n" % found)

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", PORT), Handler) as server:
        print(f"listening on http://127.0.0.1:{PORT}/", flush=True)
        server.serve_forever()
