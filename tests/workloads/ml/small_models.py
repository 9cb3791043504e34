"""Saves small models of real architectures, with random weights, each in a folder of its name."""

import sys

import transformers as t

LAYERS = {"num_hidden_layers": 2, "num_attention_heads": 2}


def letters():
    vocab = {chr(code): code - 32 for code in range(32, 127)} | {"<|endoftext|>": 95}
    return t.CLIPTokenizer(vocab=vocab, merges=[], model_max_length=77)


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
    t.CLIPProcessor(t.CLIPImageProcessor(), letters()).save_pretrained("pairs")
    return t.CLIPModel(t.CLIPConfig(text_config=sizes, vision_config=sizes))


def painter():
    """A Stable Diffusion pipeline."""
    import diffusers as d

    blocks = {"block_out_channels": (32, 64), "layers_per_block": 1}
    unet = d.UNet2DConditionModel(
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        cross_attention_dim=32,
        **blocks,
    )
    vae = d.AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
        **blocks,
    )
    encoder = t.CLIPTextModel(t.CLIPTextConfig(hidden_size=32, intermediate_size=64, **LAYERS))
    scheduler = d.DDIMScheduler(steps_offset=1, clip_sample=False)
    return d.StableDiffusionPipeline(
        vae, encoder, letters(), unet, scheduler, None, None, requires_safety_checker=False
    )


def policy():
    """It takes states, actions and rewards, which are no task's."""
    return t.DecisionTransformerModel(t.DecisionTransformerConfig(n_layer=1))


for name in sys.argv[1:]:
    globals()[name]().save_pretrained(name)
