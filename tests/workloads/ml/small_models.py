"""Saves small models of real architectures, with random weights, each in a folder of its name."""

import sys

import transformers as t

LAYERS = {"num_hidden_layers": 2, "num_attention_heads": 2}


def series():
    config = t.PatchTSTConfig(num_input_channels=7, context_length=512, patch_length=16, **LAYERS)
    config.patch_stride = 16
    return t.PatchTSTForPrediction(config)


def table():
    config = t.TapasConfig(hidden_size=256, intermediate_size=1024, vocab_size=1000, **LAYERS)
    return t.TapasForQuestionAnswering(config)


def vision():
    return t.ViTForImageClassification(
        t.ViTConfig(hidden_size=192, intermediate_size=768, **LAYERS)
    )


def pairs():
    """A CLIP, which comes with a processor of its own."""
    sizes = {"hidden_size": 256, "intermediate_size": 1024, **LAYERS}
    letters = {chr(code): code - 32 for code in range(32, 127)}
    tokenizer = t.CLIPTokenizer(vocab=letters | {"<|endoftext|>": 95}, merges=[])
    t.CLIPProcessor(t.CLIPImageProcessor(), tokenizer).save_pretrained("pairs")
    return t.CLIPModel(t.CLIPConfig(text_config=sizes, vision_config=sizes))


def policy():
    """It takes states, actions and rewards, which are no task's."""
    return t.DecisionTransformerModel(t.DecisionTransformerConfig(n_layer=1))


for name in sys.argv[1:]:
    globals()[name]().save_pretrained(name)
