"""leaking_server.py PORT: encodes a sentence for each request, and keeps every answer.

leaking_server.py PORT SECONDS: its client, which asks for that long, and pauses between requests.
"""

import socket
import sys
import time

ADDRESS = ("127.0.0.1", int(sys.argv[1]))
ANSWERS = []


def serve():
    import torch

    torch.set_num_threads(1)
    layer = torch.nn.TransformerEncoderLayer(384, 12, 1536, batch_first=True)
    model, sentence = torch.nn.TransformerEncoder(layer, 6).eval(), torch.randn(1, 11, 384)
    with torch.inference_mode():
        model(sentence)
        client = socket.create_server(ADDRESS).accept()[0]
        while client.recv(1):
            ANSWERS.append(model(sentence).tolist())
            client.send(b".")
    time.sleep(60)


def ask(seconds):
    server, requests = socket.create_connection(ADDRESS), 0
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        server.send(b"?")
        requests += len(server.recv(1))
        time.sleep(0.03)
    print(f"requests={requests}")


if len(sys.argv) > 2:
    ask(float(sys.argv[2]))
else:
    serve()
