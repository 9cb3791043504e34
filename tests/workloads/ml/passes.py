"""Jobs whose steps are known. Each prints, as JSON, how many it took and their CPU time."""

import itertools
import json
import sys
import time

import torch
from torch import nn


def encode(layers):
    layer = nn.TransformerEncoderLayer(192, 4, 768, batch_first=True)
    model, tokens = nn.TransformerEncoder(layer, int(layers)).eval(), torch.randn(1, 64, 192)
    with torch.inference_mode():
        for _ in range(100):
            yield model(tokens)


def multiply(kind):
    """Passes of 5 layers, through matrices that are kept, or are made anew for each product."""
    kept, state = [torch.randn(256, 256) for _ in range(5)], torch.randn(256, 256)
    for _ in range(30):
        for matrix in kept:
            state = torch.tanh(state @ (matrix if kind == "kept" else torch.randn(256, 256)))
        yield state


def train():
    """It validates every 40 steps, and has more scopes than the budget allows."""
    model = nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    inputs, labels = torch.randn(32, 128), torch.randint(4, (32,))
    for step in range(400):
        with torch.profiler.record_function("batch"):
            for _ in range(200):
                with torch.profiler.record_function("detail"):
                    pass
            nn.functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()
            optimizer.zero_grad()
        if step % 40 == 0:
            with torch.no_grad():
                model(inputs).argmax(1).eq(labels).sum()
        yield step


def count_passes(embedding, truth):
    """Times a decoder's passes from one to the next, as a streamer would see its tokens."""
    starts = []

    def note(_module, arguments):
        starts.append((time.perf_counter(), arguments[0].shape))

    embedding.register_forward_pre_hook(note)
    yield
    gaps = [b - a for (a, x), (b, y) in itertools.pairwise(starts) if x[1] == y[1] == 1]
    truth["steps"] = len(starts)
    truth["prompt_tokens"] = sum(shape.numel() for _, shape in starts if shape[1] > 1)
    truth["generation_tokens"] = sum(shape.numel() for _, shape in starts if shape[1] == 1)
    truth["tokens_per_s"] = starts[-1][1][0] * (len(gaps) - 1) / sum(gaps[1:])


def generate(truth):
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(vocab_size=4096, n_embd=256, n_layer=3, n_head=4)
    config.bos_token_id = config.eos_token_id = 2
    model = GPT2LMHeadModel(config).eval()
    for _ in count_passes(model.transformer.wte, truth):
        for length in (7, 12, 20):
            ids = torch.randint(3, 4096, (2, length))
            model.generate(ids, max_new_tokens=40, min_new_tokens=40, pad_token_id=0)


def transcribe(truth):
    from transformers import WhisperForConditionalGeneration

    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny").eval()
    for _ in count_passes(model.model.decoder.embed_tokens, truth):
        for sound in torch.randn(6, 1, 80, 3000):
            model.generate(sound, language="en", max_new_tokens=30, min_new_tokens=30)


def main():
    name, truth = sys.argv[1], {}
    torch.manual_seed(0)
    torch.set_num_threads(1)
    if name in ("generate", "transcribe"):
        globals()[name](truth)
    else:
        ends = [time.thread_time() for _ in globals()[name](*sys.argv[2:])]
        truth = {"steps": len(ends), "step_s": (ends[-1] - ends[0]) / (len(ends) - 1)}
    print(json.dumps(truth))


if __name__ == "__main__":
    main()
