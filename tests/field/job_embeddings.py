"""Serves sentence-transformers with FastAPI, to a client in another process."""

import socket
import subprocess
import sys
import threading

import faults
import torch
import uvicorn
from fastapi import FastAPI
from sentence_transformers import SentenceTransformer

torch.set_num_threads(faults.threads())
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
app = FastAPI()


@app.get("/")
async def embed(text: str):
    faults.plant()
    return round(float(model.encode(text * 12)[0]), 3)


def ask():
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/?text=number+[1-{faults.steps(80)}]+"
    print("result", subprocess.check_output(["curl", "-s", url])[-40:], file=sys.stdout)
    server.should_exit = True


listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
threading.Thread(target=ask).start()
server.run([listener])
