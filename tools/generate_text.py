"""Generates text with distilgpt2: the ordinary PyTorch program that `make demo` profiles."""

import sys

import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

MODEL = "distilbert/distilgpt2"


def main() -> None:
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 4
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = GPT2LMHeadModel.from_pretrained(MODEL)
    prompt = tokenizer("The quickest way to find a slow operator is", return_tensors="pt")
    for _ in range(rounds):
        tokens = model.generate(
            **prompt, max_new_tokens=64, do_sample=True, pad_token_id=tokenizer.eos_token_id
        )
        print(" ".join(tokenizer.decode(tokens[0]).split()), flush=True)


if __name__ == "__main__":
    main()
