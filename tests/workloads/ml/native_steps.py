"""Native loops that Python only starts: llama.cpp generating tokens, or nothing but malloc.

With --llama, one iteration is one token, and the KV cache restarts every 64. Otherwise one
iteration is 100,000 pairs of malloc and free.
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import harness

PAIRS = """
#include <stdlib.h>
void step(void) { for (int i = 0; i < 100000; i++) free(malloc(16 + i % 16 * 16)); }
void set_up(const char *unused) {}
"""
DECODE = """
#include <llama.h>
static struct llama_context *context;
void set_up(const char *model) {
    struct llama_context_params options = llama_context_default_params();
    options.n_ctx = 64;
    options.n_threads = options.n_threads_batch = 1;
    llama_backend_init();
    context = llama_init_from_model(
        llama_model_load_from_file(model, llama_model_default_params()), options);
}
void step(void) {
    static int position;
    llama_token token = 1;
    if (position++ % 64 == 0)
        llama_memory_clear(llama_get_memory(context), false);
    llama_decode(context, llama_batch_get_one(&token, 1));
}
"""


def main():
    parser = harness.make_parser(__doc__, iterations=100, uses_torch=False)
    parser.add_argument("--llama", nargs=2, metavar=("PREFIX", "MODEL"))
    args = parser.parse_args()
    prefix, model = args.llama or ("", "")
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lllama"]
    with tempfile.TemporaryDirectory() as directory:
        path = str(Path(directory) / "steps.so")
        command = ["gcc", "-O2", "-fno-builtin", "-shared", "-fPIC", "-xc", "-", "-o", path]
        source = DECODE if model else PAIRS
        subprocess.run(command + (flags if model else []), input=source, text=True, check=True)
        library = ctypes.CDLL(path)
    library.set_up(model.encode())
    harness.run(args, library.step)


if __name__ == "__main__":
    main()
