"""Runs a model, and times its top layers with hooks. Usage: layers.py MODEL PASSES [train]"""

import json
import os
import sys
import time

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.up = nn.Linear(128, width)
        self.act = nn.GELU()
        self.down = nn.Linear(width, 128)

    def forward(self, x):
        return x + self.down(self.act(self.up(x)))


class Net(nn.Module):
    """Its blocks are in a list that is never called, and two of its layers share their weights."""

    def __init__(self):
        super().__init__()
        self.first = nn.Linear(128, 128, bias=False)
        self.blocks = nn.ModuleList([Block(256), Block(4096), Block(1024)])
        self.last = nn.Linear(128, 128, bias=False)
        self.last.weight = self.first.weight

    def forward(self, x):
        x = self.first(x)
        for block in self.blocks:
            x = block(x)
        return self.last(x)


def make(kind):
    """Returns the model, its input and the names of its top layers."""
    if kind == "resnet":
        import torchvision

        names = ["conv1", "bn1", "maxpool", "layer1", "layer2", "layer3", "layer4", "fc"]
        return torchvision.models.resnet18(), torch.randn(2, 3, 224, 224), names
    if kind == "distilgpt2":
        import transformers

        # distilgpt2's architecture. Its weights would not change the times.
        config = transformers.GPT2Config(n_layer=6, use_cache=False)
        names = ["lm_head", *(f"transformer.h.{i}" for i in range(6))]
        return transformers.GPT2LMHeadModel(config), torch.randint(50257, (1, 32)), names
    return Net(), torch.randn(256, 128), ["blocks.0", "blocks.1", "blocks.2"]


def time_layers(model, names):
    spent = dict.fromkeys(names, 0.0)
    for name in names:

        def before(*_, name=name):
            spent[name] -= time.thread_time()

        def after(*_, name=name):
            spent[name] += time.thread_time()

        model.get_submodule(name).register_forward_pre_hook(before)
        model.get_submodule(name).register_forward_hook(after)
    return spent


def main():
    torch.set_num_threads(1)
    trains = "train" in sys.argv
    model, batch, names = make(sys.argv[1])
    model.train(trains)
    if trains:
        model.blocks[1](batch)  # a layer that is called before its model is

    def run():
        with torch.set_grad_enabled(trains):
            for _ in range(int(sys.argv[2])):
                result = model(batch)
                if trains:
                    result.sum().backward()

    # The hooks measure before the recorder attaches, so that they time none of its probes.
    spent = {}
    if os.environ.get("PAUSE"):
        model(batch)
        running = time_layers(model, ["", *names])
        run()
        spent = dict(running)
        print("ready", flush=True)
        sys.stdin.readline()
    run()
    layers = {
        name: {
            "class": type(layer).__name__,
            "parameter_bytes": sum(each.numel() * 4 for each in layer.parameters()),
            "share": spent[name] / spent[""] if name in spent else None,
        }
        for name, layer in model.named_modules()
    }
    with open("truth.json", "w") as file:
        json.dump(layers, file)


main()
