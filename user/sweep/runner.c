#include "sweep/runner.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include "sweep/log.h"

#define EXIT_REFUSED 3

__asm__(".pushsection .rodata\n"
	".globl runner_script, runner_containerfile\n"
	"runner_script: .incbin \"user/sweep/runner/serve.py\"\n.byte 0\n"
	"runner_containerfile: .incbin \"user/sweep/runner/Containerfile\"\n.byte 0\n"
	".popsection");

/* The runner's script has braces of its own. */
word_vec runner_command(const struct plan *plan, const struct setting *setting)
{
	word_vec words = {};

	vec_for_each(word, &plan->command)
		words_add(&words, *word == runner_script ? xstrdup(*word)
							 : setting_fill(setting, plan, *word));
	return words;
}

/* A port of 0 asks the runner only to check. */
int runner_check(struct sweep_host *host, struct error *err)
{
	const struct setting setting = { host->cpus.count, .gpu = GPU_OFF, .size = "" };
	scoped(words) word_vec command = runner_command(host->plan, &setting);
	scoped(fd) int log = memfd_create("log", MFD_CLOEXEC);
	struct sandbox sandbox = {};
	int result = sandbox_open(&sandbox, host, &setting, command.items, log, err);

	if (!result) {
		sandbox_release(&sandbox);
		if (sandbox_wait(&sandbox, now_ns() + host->plan->timeout_ns) &&
		    sandbox.status == W_EXITCODE(EXIT_REFUSED, 0)) {
			scoped(memory) char *reason = log_last_line(log, host->plan);

			result = error_set(err, -ENOTSUP, "--model cannot be served: %s", reason);
		}
	}
	sandbox_cleanup(&sandbox);
	return result;
}
