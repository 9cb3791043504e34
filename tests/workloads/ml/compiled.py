"""One function of element-wise work, run under TorchScript or torch.compile."""

from inspect import getsource

import harness
import torch


def work(x):
    return (torch.sin(x) * torch.cos(x) + torch.tanh(x)).exp()


def main():
    parser = harness.make_parser(__doc__, iterations=100)
    parser.add_argument("--by", choices=["script", "compile"], required=True)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    x = torch.randn(200_000)
    is_script = args.by == "script"
    function = torch.jit.CompilationUnit(getsource(work)).work if is_script else torch.compile(work)
    harness.run(args, lambda: function(x))


if __name__ == "__main__":
    main()
