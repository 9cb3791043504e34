"""Encodes with a random Transformer in CTranslate2. One iteration is a batch of 4 by 64 ids."""

import tempfile

import ctranslate2
import harness
import numpy as np
from ctranslate2.specs import transformer_spec

WIDTH, LAYERS = 256, 3


def save_model(directory):
    random = np.random.default_rng(0)
    encoder = transformer_spec.TransformerEncoderSpec(LAYERS, num_heads=4)

    def fill(linear, rows, columns):
        linear.weight = random.normal(0, 0.02, (rows, columns)).astype(np.float32)

    fill(encoder.embeddings[0], 100, WIDTH)
    norms = [encoder.layer_norm]
    for layer in encoder.layer:
        fill(layer.self_attention.linear[0], 3 * WIDTH, WIDTH)
        fill(layer.self_attention.linear[1], WIDTH, WIDTH)
        fill(layer.ffn.linear_0, 4 * WIDTH, WIDTH)
        fill(layer.ffn.linear_1, WIDTH, 4 * WIDTH)
        norms += [layer.self_attention.layer_norm, layer.ffn.layer_norm]
    for norm in norms:
        norm.gamma, norm.beta = np.ones(WIDTH, np.float32), np.zeros(WIDTH, np.float32)
    model = transformer_spec.TransformerEncoderModelSpec(encoder)
    model.register_vocabulary([str(i) for i in range(100)])
    model.validate()
    model.optimize()
    model.save(directory)


def main():
    args = harness.make_parser(__doc__, iterations=20, uses_torch=False).parse_args()
    with tempfile.TemporaryDirectory() as directory:
        save_model(directory)
        encoder = ctranslate2.Encoder(directory, intra_threads=args.threads)
    harness.run(args, lambda: encoder.forward_batch([list(range(64))] * 4))


if __name__ == "__main__":
    main()
