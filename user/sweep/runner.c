#include "sweep/runner.h"

__asm__(".pushsection .rodata\n"
	".globl runner_script, runner_containerfile\n"
	"runner_script: .incbin \"user/sweep/runner/serve.py\"\n.byte 0\n"
	"runner_containerfile: .incbin \"user/sweep/runner/Containerfile\"\n.byte 0\n"
	".popsection");
