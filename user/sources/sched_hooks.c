#include "sources/sched_hooks.h"

#include "sched_maps.h"

#include "sched.skel.h"

#define KPROBE_PREFIX "at_" /* of a program's name, before its function's */

static bool is_kprobe(const struct bpf_program *program)
{
	return starts_with(bpf_program__name(program), KPROBE_PREFIX);
}

static bool wants_kprobes(const struct source_context *context)
{
	return context->features.has_kprobes && context->config->scheduler != HOOKS_TRACEPOINTS;
}

int sched_hooks_choose(struct source *source, struct sched_bpf *bpf, struct error *err)
{
	struct bpf_program *program;

	if (source->context->config->scheduler == HOOKS_KPROBES && !wants_kprobes(source->context))
		return error_set(err, -ENOTSUP,
				 "this kernel has no kprobes; leave out --scheduler");
	bpf_object__for_each_program(program, bpf->obj)
	{
		if (is_kprobe(program))
			bpf_program__set_autoload(program, wants_kprobes(source->context));
	}
	return 0;
}

/* The compiler may have renamed the function as it dropped an unused argument. */
static struct bpf_link *attach_kprobe(const struct bpf_program *program)
{
	const char *function = bpf_program__name(program) + strlen(KPROBE_PREFIX);
	scoped(memory) char *renamed = concat(function, ".isra.0", NULL);

	return bpf_program__attach_kprobe(program, false, function)
		       ?: bpf_program__attach_kprobe(program, false, renamed);
}

static int attach_kprobes(struct sched_bpf *bpf, struct error *err)
{
	for (int i = 0; i < bpf->skeleton->prog_cnt; i++) {
		const struct bpf_prog_skeleton *program = &bpf->skeleton->progs[i];

		if (!is_kprobe(*program->prog))
			continue;
		*program->link = attach_kprobe(*program->prog);
		if (!*program->link) {
			int result = error_set(
				err, -errno, "cannot put a kprobe on %s: %m; leave out --scheduler",
				program->name + strlen(KPROBE_PREFIX));

			sched_bpf__detach(bpf);
			return result;
		}
	}
	bpf_program__set_autoattach(bpf->progs.on_switch, false);
	bpf_program__set_autoattach(bpf->progs.on_waking, false);
	bpf_program__set_autoattach(bpf->progs.on_wakeup, false);
	bpf_program__set_autoattach(bpf->progs.on_wakeup_new, false);
	return 0;
}

int sched_hooks_attach(struct source *source, struct sched_bpf *bpf, struct error *err)
{
	int result = wants_kprobes(source->context) ? attach_kprobes(bpf, err) : -ENOTSUP;

	if (result && source->context->config->scheduler == HOOKS_KPROBES)
		return result;
	if (sched_bpf__attach(bpf) != 0)
		return error_set(err, -errno, "cannot attach to the scheduler's tracepoints: %m");
	*err = (struct error){};
	source->context->scheduler_hooks = result ? "tracepoints" : "kprobes";
	return 0;
}
