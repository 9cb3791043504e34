"""Serves a Hugging Face model on inputs that it makes: serve.py MODEL PORT SIZE TOKENS [WEIGHTS]

GET /infer runs the model once. Each function that makes inputs says what SIZE means to it. TOKENS
is how many to generate, or empty. With a PORT of 0 it only checks that it could serve the model,
without loading any weights. It exits with REFUSED if it could not.
"""

import inspect
import math
import os
import sys
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any, NoReturn

NAME, PORT, SIZE, TOKENS, WEIGHTS = [*sys.argv[1:], ""][:5]
REFUSED = 3
DECODER_TOKENS = 16
DENOISING_STEPS = 4
TABLE_COLUMNS = 4
CAPTION = "A red boat lies on the shore of a quiet lake."
PIPELINE_INDEX = "model_index.json"

Inputs = dict[str, Any]
# Runs the model, and returns a Server-Timing header if it generated tokens.
Request = Callable[[], str]


def refuse(reason: object) -> NoReturn:
    print(" ".join(str(reason).split()), file=sys.stderr)
    sys.exit(REFUSED)


# The weights are a model's own folder, or else a cache that has it.
if WEIGHTS and any(os.path.exists(f"{WEIGHTS}/{file}") for file in ("config.json", PIPELINE_INDEX)):
    NAME = WEIGHTS
elif WEIGHTS:
    os.environ.update(HF_HUB_CACHE=WEIGHTS, HF_HUB_OFFLINE="1")

try:
    import torch
    import transformers
except ImportError as error:
    refuse(f"{error}; install it, or name another Python with --python")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def size_or(default: int) -> int:
    if SIZE and not (SIZE.isdecimal() and int(SIZE)):
        refuse(f"the --size of this model is a whole number above 0, not {SIZE}")
    return int(SIZE or default)


def takes(function: Any, parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters


def wait_for_device() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def text_inputs(model: Any) -> Inputs:
    """SIZE is the tokens of a prompt."""
    config = model.config.get_text_config()
    most = getattr(config, "max_position_embeddings", math.inf)
    if TOKENS and not config.is_encoder_decoder:
        most -= int(TOKENS)
    if size_or(128) > most:
        refuse(f"{NAME} has room for at most {most} tokens; give a smaller --size")
    return {"input_ids": torch.randint(config.vocab_size, (1, size_or(128)))}


def vision_inputs(model: Any) -> Inputs:
    """SIZE is an image's side in pixels."""
    side, channels = size_or(224), getattr(model.config, "num_channels", 3)
    inputs: Inputs = {"pixel_values": torch.randn(1, channels, side, side)}
    if takes(model.forward, "interpolate_pos_encoding"):
        inputs["interpolate_pos_encoding"] = True
    return inputs


def audio_inputs(model: Any) -> Inputs:
    """SIZE is seconds. A model with a fixed window, such as Whisper, gets as many as they fill."""
    extractor = transformers.AutoFeatureExtractor.from_pretrained(NAME)
    sound = torch.randn(int(float(SIZE or 10) * extractor.sampling_rate)) / 10
    windows = [part.numpy() for part in sound.split(getattr(extractor, "n_samples", len(sound)))]
    return dict(extractor(windows, sampling_rate=extractor.sampling_rate, return_tensors="pt"))


def series_inputs(model: Any) -> Inputs:
    """SIZE is the series to forecast together, as the model fixes the length of each."""
    shape = [size_or(32), model.config.context_length]
    if hasattr(model.config, "num_input_channels"):
        shape.append(model.config.num_input_channels)
    inputs: Inputs = {"past_values": torch.randn(shape).cumsum(1)}
    if takes(model.forward, "freq"):
        inputs["freq"] = torch.zeros(shape[0], dtype=torch.long)
    return inputs


def multimodal_inputs(model: Any) -> Inputs:
    """SIZE is the pairs of an image and a sentence in one batch."""
    processor, pairs, text = transformers.AutoProcessor.from_pretrained(NAME), size_or(1), CAPTION
    image = torch.randint(256, (224, 224, 3), dtype=torch.uint8).numpy()
    images: list[Any] = [image] * pairs
    if getattr(processor, "chat_template", None):
        content = [{"type": "image"}, {"type": "text", "text": CAPTION}]
        text = processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        images = [[image]] * pairs
    return dict(processor(text=[text] * pairs, images=images, return_tensors="pt"))


def table_inputs(model: Any) -> Inputs:
    """SIZE is a table's rows. Each cell is a token, typed by its segment, column and row."""
    config, rows, question = model.config, size_or(16), 8
    most = min(
        config.max_num_rows - 1, (config.max_position_embeddings - question) // TABLE_COLUMNS
    )
    if rows > most:
        refuse(f"{NAME} has room for at most {most} rows; give a smaller --size")
    cells = torch.arange(rows * TABLE_COLUMNS)
    types = torch.zeros(1, question + len(cells), len(config.type_vocab_sizes), dtype=torch.long)
    types[0, question:, 0] = 1
    types[0, question:, 1] = 1 + cells % TABLE_COLUMNS
    types[0, question:, 2] = 1 + cells // TABLE_COLUMNS
    return {"input_ids": torch.randint(config.vocab_size, types.shape[:2]), "token_type_ids": types}


def choose_inputs(config: Any, kind: Any) -> Callable[[Any], Inputs]:
    """By what the model's forward pass takes."""
    if takes(kind.forward, "input_ids") and takes(kind.forward, "pixel_values"):
        return multimodal_inputs
    if hasattr(config, "max_num_rows"):
        return table_inputs
    if takes(kind.forward, "past_time_features"):
        refuse(f"{NAME} needs the time features of its data set; give the sweep your own command")
    if takes(kind.forward, "past_values"):
        return series_inputs
    makers = {
        "input_ids": text_inputs,
        "pixel_values": vision_inputs,
        "input_features": audio_inputs,
        "input_values": audio_inputs,
    }
    if kind.main_input_name not in makers or not takes(kind.forward, kind.main_input_name):
        refuse(
            f"{NAME} is a {kind.__name__}, whose inputs are not text, images, sound, series or a "
            "table; give the sweep your own command"
        )
    return makers[kind.main_input_name]


def generate(model: Any, inputs: Inputs, tokens: int) -> str:
    """Its header has the time and the tokens that came after the first."""
    steps = []

    def note_step(ids: Any, _scores: Any, **_ignored: Any) -> Any:
        wait_for_device()
        steps.append(time.perf_counter())
        return ids.new_zeros(len(ids), dtype=torch.bool)

    criteria = transformers.StoppingCriteriaList([note_step])
    made = model.generate(
        **inputs, min_new_tokens=tokens, max_new_tokens=tokens, stopping_criteria=criteria
    )
    later_ms = 1000 * (time.perf_counter() - steps[0])
    return f"decode;dur={later_ms:.3f};desc={(len(steps) - 1) * len(made)}"


def plan_transformer() -> Callable[[], Request]:
    config = transformers.AutoConfig.from_pretrained(NAME)
    kind = getattr(transformers, (config.architectures or [""])[0], None)
    kind = kind or transformers.MODEL_MAPPING.get(type(config), None)
    if not kind:
        refuse(f"this transformers has no class for {NAME}; give the sweep your own command")
    make_inputs = choose_inputs(config, kind)
    if TOKENS and not kind.can_generate():
        refuse(f"{NAME} is a {kind.__name__}, which generates no tokens; leave out --generate")
    tokens = int(TOKENS or DECODER_TOKENS * (config.is_encoder_decoder and kind.can_generate()))

    def load() -> Request:
        model = kind.from_pretrained(NAME).to(DEVICE).eval()
        inputs = {
            key: value.to(DEVICE, model.dtype if value.is_floating_point() else value.dtype)
            if torch.is_tensor(value)
            else value
            for key, value in make_inputs(model).items()
        }
        print(f"{NAME} at {getattr(config, '_commit_hash', None)} on {DEVICE}", flush=True)

        def forward() -> str:
            model(**inputs)
            return ""

        return (lambda: generate(model, inputs, tokens)) if tokens else forward

    return load


def plan_pipeline() -> Callable[[], Request]:
    """A diffusion pipeline makes one image, and SIZE is its side in pixels."""
    import diffusers

    name = diffusers.DiffusionPipeline.load_config(NAME)["_class_name"]
    kind: Any = getattr(diffusers, str(name), None)
    is_prompted = bool(kind) and takes(kind.__call__, "prompt") and takes(kind.__call__, "height")
    if TOKENS:
        refuse(f"{NAME} is a {name}, which generates no tokens; leave out --generate")
    if not is_prompted and name not in ("DDPMPipeline", "DDIMPipeline", "PNDMPipeline"):
        refuse(
            f"{NAME} is a {name}, which needs more than a prompt; give the sweep your own command"
        )

    def load() -> Request:
        pipeline = kind.from_pretrained(NAME).to(DEVICE)
        pipeline.set_progress_bar_config(disable=True)
        side = size_or(0) or None
        inputs: Inputs = {"prompt": CAPTION, "height": side, "width": side} if is_prompted else {}
        if side and not is_prompted:
            pipeline.unet.register_to_config(sample_size=side)
        print(f"{NAME} on {DEVICE}", flush=True)

        def denoise() -> str:
            pipeline(**inputs, num_inference_steps=DENOISING_STEPS, output_type="np")
            return ""

        return denoise

    return load


def is_pipeline() -> bool:
    try:
        return bool(transformers.utils.cached_file(NAME, PIPELINE_INDEX))
    except OSError:
        return False


def plan() -> Callable[[], Request]:
    """Reads only the model's configuration, and returns what loads it."""
    try:
        return plan_pipeline() if is_pipeline() else plan_transformer()
    except ImportError as error:
        refuse(f"{error}; install it, or name another Python with --python")
    except (OSError, ValueError) as error:
        refuse(f"cannot read {NAME}: {error}")


def serve(request: Request) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            timing = request() if self.path == "/infer" else ""
            wait_for_device()
            self.send_response(204)
            if timing:
                self.send_header("Server-Timing", timing)
            self.end_headers()

        def log_message(self, *ignored: Any) -> None:
            pass

    HTTPServer(("127.0.0.1", int(PORT)), Handler).serve_forever()


torch.manual_seed(0)
torch.set_grad_enabled(False)
torch.set_num_threads(len(os.sched_getaffinity(0)))
load_model = plan()
if int(PORT):
    serve(load_model())
