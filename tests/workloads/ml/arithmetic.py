"""Work whose FLOPs and bytes are not what its tensors' sizes first suggest.

wanted.json gets each case's operator, the sizes of an input that no other call of that operator
has, and its figures, which are null where there must be none. Counts of products come from no
formula: on inputs of ones, each term adds 1 to a sum, so the sum of a result is its count of
multiply-adds. torch.utils.flop_counter is no oracle, as it is wrong about sparse and grouped work.
"""

import contextlib
import itertools
import json
import warnings

import harness
import torch
from torch import nn
from torch.nn import functional

WORK = []
WANTED = []
UNUSED_SIZES = itertools.count(3)


def add_case(name, operator, marker, work, **figures):
    """Without a marker, the figures are those of all the operator's calls."""
    sizes = None if marker is None else str(list(marker.shape)).replace(" ", "")
    WORK.append(work)
    WANTED.append(
        {"name": name, "operator": f"aten::{operator}", "sizes": sizes, "figures": figures}
    )


def flops_of(*results):
    return 2 * sum(round(result.double().sum().item()) for result in results)


def bytes_of(*tensors):
    return sum(tensor.untyped_storage().nbytes() for tensor in tensors)


def new_pattern():
    rows = 32 * next(UNUSED_SIZES)
    return (torch.arange(rows * 64).reshape(rows, 64) % 37 == 0).float()


def add_sparse_product(name, operator, left, right):
    multiply = getattr(torch, operator)
    flops = flops_of(left.to_dense() @ right.to_dense())
    add_case(name, operator, left, lambda: multiply(left, right), flops=flops, bytes=None)


def add_sparse_cases():
    right = torch.ones(64, 10)
    add_sparse_product("coo", "mm", new_pattern().to_sparse(), right)
    add_sparse_product("csr", "mm", new_pattern().to_sparse_csr(), right)
    add_sparse_product("csc", "mm", new_pattern().to_sparse_csc(), right)
    # Blocks store their zeros too, and those are multiplied.
    blocks = new_pattern().to_sparse_bsr((4, 4))
    blocks.values().fill_(1)
    if torch.backends.mkl.is_available():
        add_sparse_product("bsr", "mm", blocks, right)
    pattern = new_pattern()
    add_sparse_product("dense by sparse", "mm", torch.ones(12, len(pattern)), pattern.to_sparse())
    add_sparse_product("by a vector", "mv", pattern.to_sparse_csr(), torch.ones(64))
    batch = torch.stack([pattern, 1 - pattern]).to_sparse()
    add_sparse_product("sparse batch", "bmm", batch, torch.ones(2, 64, 10))
    square = torch.eye(50).to_sparse()
    add_case("sparse by sparse", "mm", square, lambda: square.mm(square), flops=None, bytes=None)
    coo = pattern.to_sparse()
    add_case("sparse sum", "add", coo, lambda: coo + coo, flops=None, bytes=None)


def add_other_layouts():
    rows, weight = [torch.ones(3, 8), torch.ones(5, 8)], torch.ones(8, 8)
    nested = torch.nested.nested_tensor(rows)
    add_case("nested", "gelu", None, lambda: functional.gelu(nested), flops=None, bytes=None)
    if hasattr(torch, "jagged"):
        jagged = torch.nested.nested_tensor(rows, layout=torch.jagged)
        add_case("jagged", "tanh", None, jagged.tanh, flops=None, bytes=None)
    meta = torch.ones(4096, 4096, device="meta")
    add_case("meta", "mm", meta, lambda: meta.mm(meta), flops=None, bytes=None)
    many, mapped = torch.ones(7, 3, 8), torch.vmap(lambda one: one.mm(weight))
    add_case("vmap", "mm", many[0], lambda: mapped(many), flops=None, bytes=None)
    blocked = weight.to_mkldnn()
    add_case("mkldnn", "relu", blocked, blocked.relu, flops=weight.numel())
    empty = torch.ones(0, 8)
    add_case("empty", "mm", empty, lambda: empty.mm(weight), flops=0, bytes=None)


def add_convolution(name, layer, sizes):
    """None of them pads, as a term on padding would add 0."""
    nn.init.ones_(layer.weight)

    def add_backward(part, wants_image):
        image = torch.ones(next(UNUSED_SIZES), *sizes, requires_grad=wants_image)
        inputs = [layer.weight, image] if wants_image else [layer.weight]
        result = layer(image)
        ones = torch.ones_like(result)

        def backward():
            return torch.autograd.grad(result, inputs, ones, retain_graph=True)

        # Each gradient needs the other factor of the forward pass.
        read = [ones, image, layer.weight] if wants_image else [ones, image]
        figures = {"flops": flops_of(*backward()), "bytes": bytes_of(*read, *backward())}
        add_case(f"{name}, {part}", "convolution_backward", image, backward, **figures)

    image = torch.ones(2, *sizes)
    result = layer(image)
    figures = {"flops": flops_of(result), "bytes": bytes_of(image, layer.weight, result)}
    add_case(name, "convolution", image, lambda: layer(image), **figures)
    add_backward("both gradients", wants_image=True)
    add_backward("the weight's gradient", wants_image=False)


def add_convolutions():
    add_convolution("grouped", nn.Conv2d(24, 36, 3, groups=4, bias=False), (24, 12, 12))
    add_convolution(
        "depthwise", nn.Conv2d(20, 40, 5, stride=2, groups=20, bias=False), (20, 13, 13)
    )
    add_convolution(
        "grouped in 3D",
        nn.Conv3d(4, 8, (3, 3, 2), stride=(1, 2, 1), dilation=(2, 1, 1), groups=2, bias=False),
        (4, 7, 9, 8),
    )
    add_convolution(
        "transposed and grouped",
        nn.ConvTranspose2d(12, 30, 3, stride=2, output_padding=1, groups=3, bias=False),
        (12, 6, 7),
    )
    add_convolution("transposed", nn.ConvTranspose1d(16, 8, 8, stride=4, bias=False), (16, 30))


def add_attention(name, queries, keys, key_heads=4, **options):
    operator = "_scaled_dot_product_flash_attention"
    if hasattr(torch.ops.aten, f"{operator}_for_cpu"):
        operator += "_for_cpu"
    batch = next(UNUSED_SIZES)
    query = torch.ones(batch, 4, queries, 16, requires_grad=True)
    key, value = (torch.ones(batch, key_heads, keys, 16, requires_grad=True) for _ in range(2))
    seen = torch.ones(batch, 4, queries, keys)
    product_flops = 16 * flops_of(seen.tril() if options.get("is_causal") else seen)

    def forward():
        return functional.scaled_dot_product_attention(query, key, value, **options)

    def backward():
        return torch.autograd.grad(result, (query, key, value), ones, retain_graph=True)

    result = forward()
    ones = torch.ones_like(result)
    # A score takes part in two products forward, and in five backward.
    add_case(name, operator, query, forward, flops=2 * product_flops)
    add_case(f"{name}, backward", f"{operator}_backward", query, backward, flops=5 * product_flops)


def add_attentions():
    add_attention("attention", 24, 40)
    add_attention("causal", 40, 40, is_causal=True)
    if torch.__version__ >= "2.9":
        add_attention("causal with more keys", 24, 40, is_causal=True)
        add_attention("causal with more queries", 40, 24, is_causal=True)
        add_attention("grouped queries", 24, 24, key_heads=2, enable_gqa=True, is_causal=True)


def add_dense_case(name, operator, *inputs, **figures):
    function = getattr(torch, operator)
    distinct = {id(tensor): tensor for tensor in inputs}.values()
    figures["bytes"] = bytes_of(*distinct, function(*inputs))
    add_case(name, operator, inputs[0], lambda: function(*inputs), **figures)


def add_views_and_types():
    matrix, batch = torch.ones(20, 30), torch.ones(6, 30, 10)
    add_dense_case("expanded batch", "bmm", matrix.expand(6, 20, 30), batch)
    add_dense_case("expanded number", "maximum", torch.ones(1).expand(20, 30), matrix)
    add_dense_case("expanded in 6D", "neg", matrix.expand(2, 3, 1, 2, 20, 30))
    add_dense_case("windows", "neg", torch.ones(100).unfold(0, 10, 1))
    add_dense_case("the same twice", "mul", matrix, matrix)
    add_dense_case("promoted", "minimum", matrix.bool(), matrix.double())
    add_dense_case("summed", "addbmm", torch.ones(20, 10), torch.ones(6, 20, 30), batch)
    # Each of its terms is four real ones.
    flops = 4 * flops_of(matrix @ batch[0])
    add_dense_case("complex", "mm", matrix.cfloat(), batch[0].cfloat(), flops=flops)
    if hasattr(torch, "float4_e2m1fn_x2"):
        scales, wide = torch.ones(9, 11).to(torch.float8_e8m0fnu), torch.ones(9, 11)
        add_case("scales", "copy_", wide, lambda: wide.copy_(scales), bytes=bytes_of(wide, scales))
        add_packed_product()


def add_packed_product():
    """Only a GPU multiplies these, but the call is counted before the CPU refuses it."""
    left = torch.zeros(16, 32, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    right = torch.zeros(48, 32, dtype=torch.uint8).view(torch.float4_e2m1fn_x2).T
    scale = torch.ones(1)

    def multiply():
        with contextlib.suppress(RuntimeError, ValueError):
            torch._scaled_mm(left, right, scale, scale)

    flops = flops_of(torch.ones(16, 64) @ torch.ones(64, 48))
    add_case("pairs of 4 bits", "_scaled_mm", left, multiply, flops=flops)


def add_norm():
    norm, frozen = nn.LayerNorm(32), torch.rand(10, 32)
    result = norm(frozen)
    ones = torch.ones_like(result)
    add_case(
        "norm of a frozen input",
        "native_layer_norm_backward",
        frozen,
        lambda: torch.autograd.grad(result, norm.weight, ones, retain_graph=True),
        flops=5 * frozen.numel(),
    )


def add_lookups():
    table, ids = torch.ones(1000, 24), torch.arange(35)
    rows, offsets = table[ids], torch.tensor([0, 20])
    moved = bytes_of(ids, rows, rows)
    add_case("rows", "embedding", table, lambda: functional.embedding(ids, table), bytes=moved)
    add_case(
        "bags",
        "_embedding_bag_forward_only",
        table,
        lambda: functional.embedding_bag(ids, table, offsets, mode="sum"),
        flops=functional.embedding_bag(ids, table, offsets, mode="sum").sum().item(),
    )


def add_quantised_products():
    left = torch.ones(6, 64, dtype=torch.bfloat16)
    flops = flops_of(left.float() @ torch.ones(64, 32))
    if hasattr(torch, "_weight_int8pack_mm"):
        int8 = left, torch.ones(32, 64, dtype=torch.int8), torch.ones(32, dtype=torch.bfloat16)
        name = "_weight_int8pack_mm"
        add_case("8 bits", name, left, lambda: torch._weight_int8pack_mm(*int8), flops=flops)
    if hasattr(torch, "_weight_int4pack_mm_for_cpu"):
        packed = torch._convert_weight_to_int4pack_for_cpu(torch.ones(32, 64).int(), 1)
        int4 = left, packed, 32, torch.ones(2, 32, 2, dtype=torch.bfloat16)
        multiply = torch._weight_int4pack_mm_for_cpu
        add_case("4 bits", multiply.__name__, left, lambda: multiply(*int4), flops=flops)


def step():
    with torch.profiler.record_function("every case"):
        for work in WORK:
            work()


def main():
    args = harness.make_parser(__doc__, iterations=1).parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(args.threads)
    add_sparse_cases()
    add_other_layouts()
    add_convolutions()
    add_attentions()
    add_views_and_types()
    add_norm()
    add_lookups()
    add_quantised_products()
    with open("wanted.json", "w") as out:
        json.dump(WANTED, out)
    harness.run(args, step)


if __name__ == "__main__":
    main()
