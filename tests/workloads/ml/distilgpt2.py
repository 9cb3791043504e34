"""The real distilgpt2 on a prompt of 64 tokens, eagerly or compiled. One iteration is one pass."""

import warnings

import harness
import torch
from torch._inductor import config
from transformers import AutoModelForCausalLM


class Logits(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

    def forward(self, ids):
        return self.model(ids, use_cache=False).logits


def prepare(model, ids, way):
    if way == "script":
        return torch.jit._trace.trace(model, ids, check_trace=False)
    if way == "aot":
        package = torch._inductor.aoti_compile_and_package(torch.export.export(model, (ids,)))
        return torch._inductor.aoti_load_package(package)
    return torch.compile(model) if way == "compile" else model


@torch.no_grad()
def main():
    parser = harness.make_parser(__doc__, iterations=20)
    parser.add_argument("--by", choices=["eager", "script", "compile", "aot"], default="eager")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(args.threads)
    # Without this, torch.profiler does not see the fused kernels.
    config.cpp.enable_kernel_profile = bool(args.torch_profiler)
    ids = torch.arange(1000, 1064)[None]
    model = prepare(Logits().eval(), ids, args.by)
    harness.run(args, lambda: model(ids))


if __name__ == "__main__":
    main()
