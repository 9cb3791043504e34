"""Serves a Hugging Face model on inputs that it makes: serve.py MODEL PORT SIZE [WEIGHTS]

SIZE is tokens for text, an image's side in pixels for vision, and seconds for audio. GET /infer
runs the model once: a forward pass, or for an encoder and decoder, 16 generated tokens.
"""

import inspect
import math
import os
import sys
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

NAME, PORT, SIZE, WEIGHTS = [*sys.argv[1:], ""][:4]
NEW_TOKENS = 16
# The weights are a model's own folder, or else a cache that has it.
if WEIGHTS and os.path.exists(f"{WEIGHTS}/config.json"):
    NAME = WEIGHTS
elif WEIGHTS:
    os.environ.update(HF_HUB_CACHE=WEIGHTS, HF_HUB_OFFLINE="1")

import torch  # noqa: E402
import transformers  # noqa: E402


def text_inputs(config: Any) -> dict[str, Any]:
    tokens, most = int(SIZE or 128), getattr(config, "max_position_embeddings", math.inf)
    if tokens > most:
        sys.exit(f"{NAME} takes at most {most} tokens; give a smaller --size")
    return {"input_ids": torch.randint(config.vocab_size, (1, tokens))}


def vision_inputs(config: Any, model: Any) -> dict[str, Any]:
    side = int(SIZE or 224)
    inputs: dict[str, Any] = {
        "pixel_values": torch.randn(1, getattr(config, "num_channels", 3), side, side)
    }
    if "interpolate_pos_encoding" in inspect.signature(model.forward).parameters:
        inputs["interpolate_pos_encoding"] = True
    return inputs


def audio_inputs() -> dict[str, Any]:
    """A model with a fixed window, such as Whisper, gets as many windows as the sound fills."""
    extractor = transformers.AutoFeatureExtractor.from_pretrained(NAME)
    sound = torch.randn(int(float(SIZE or 10) * extractor.sampling_rate)) / 10
    windows = [part.numpy() for part in sound.split(getattr(extractor, "n_samples", len(sound)))]
    return dict(extractor(windows, sampling_rate=extractor.sampling_rate, return_tensors="pt"))


def make_inputs(config: Any, model: Any) -> dict[str, Any]:
    if model.main_input_name == "input_ids":
        return text_inputs(config)
    if model.main_input_name == "pixel_values":
        return vision_inputs(config, model)
    if model.main_input_name in ("input_features", "input_values"):
        return audio_inputs()
    sys.exit(f"cannot make {model.main_input_name} for {NAME}; give the sweep your own command")


def load() -> Callable[[], object]:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    config = transformers.AutoConfig.from_pretrained(NAME)
    kind = getattr(transformers, (config.architectures or [""])[0], transformers.AutoModel)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = kind.from_pretrained(NAME).to(device).eval()
    inputs = {
        key: value.to(device, model.dtype if value.is_floating_point() else value.dtype)
        if torch.is_tensor(value)
        else value
        for key, value in make_inputs(config, model).items()
    }
    print(f"{NAME} at {getattr(config, '_commit_hash', None)} on {device}", flush=True)

    def infer() -> None:
        if config.is_encoder_decoder and model.can_generate():
            model.generate(**inputs, min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS)
        else:
            model(**inputs)
        if device == "cuda":
            torch.cuda.synchronize()

    return infer


class Handler(BaseHTTPRequestHandler):
    infer = staticmethod(load())

    def do_GET(self) -> None:
        if self.path == "/infer":
            self.infer()
        self.send_response(204)
        self.end_headers()

    def log_message(self, *ignored: Any) -> None:
        pass


HTTPServer(("127.0.0.1", int(PORT)), Handler).serve_forever()
