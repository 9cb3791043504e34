#include "sources/waits/sched_hooks.h"

#include "sched_maps.h"
#include "sources/waits/snapshots.h"

#include "sched.skel.h"

#define SUBMIT_SQE_ARGUMENTS 2
#define KPROBE_PREFIX "at_" /* of a program's name, before its function's */

static bool is_kprobe(const struct bpf_program *program)
{
	return starts_with(bpf_program__name(program), KPROBE_PREFIX);
}

/* Those that the kprobes stand in for. */
static bool is_switch_tracepoint(const struct sched_bpf *bpf, const struct bpf_program *program)
{
	return program == bpf->progs.on_switch || program == bpf->progs.on_scheduled ||
	       program == bpf->progs.on_waking || program == bpf->progs.on_wakeup ||
	       program == bpf->progs.on_wakeup_new;
}

static int tracepoint_arguments(struct source *source, const struct bpf_program *program)
{
	const char *name = strchr(bpf_program__section_name(program), '/') + 1;

	return kernel_types_tracepoint_arguments(source_kernel_types(source), name);
}

/* Before Linux 6.0, io_uring_submit_sqe had a long list of arguments, and not the request first. */
static void choose_uring_hooks(struct source *source, struct sched_bpf *bpf)
{
	int sqe_arguments = tracepoint_arguments(source, bpf->progs.on_submit_sqe);
	bool has_submit = tracepoint_arguments(source, bpf->progs.on_submit) > 0;
	bool has_sqe = sqe_arguments == SUBMIT_SQE_ARGUMENTS;

	bpf_program__set_autoload(bpf->progs.on_submit, has_submit);
	bpf_program__set_autoload(bpf->progs.on_submit_sqe, has_sqe);
	bpf_program__set_autoload(bpf->progs.on_complete, has_submit || has_sqe);
}

bool sched_hooks_has_old_uring(struct kernel_types *types)
{
	return kernel_types_tracepoint_arguments(types, "io_uring_submit_sqe") >
	       SUBMIT_SQE_ARGUMENTS;
}

int sched_hooks_choose(struct source *source, struct sched_bpf *bpf, struct error *err)
{
	bool by_kprobes = source->context->config->by_kprobes;
	struct bpf_program *program;

	if (by_kprobes && !source->context->features.has_kprobes)
		return error_set(err, -ENOTSUP,
				 "this kernel has no kprobes; leave out --scheduler");
	bpf_object__for_each_program(program, bpf->obj) {
		if (by_kprobes ? is_switch_tracepoint(bpf, program) : is_kprobe(program))
			bpf_program__set_autoload(program, false);
	}
	if (tracepoint_arguments(source, bpf->progs.on_scheduled) < 0)
		bpf_program__set_autoload(bpf->progs.on_scheduled, false);
	choose_uring_hooks(source, bpf);
	bpf->rodata->has_on_scheduled = bpf_program__autoload(bpf->progs.on_scheduled);
	return 0;
}

/* The compiler may have renamed the function as it dropped an unused argument. */
static struct bpf_link *attach_kprobe(const struct bpf_program *program, const char *function)
{
	scoped(memory) char *renamed = concat(function, ".isra.0", NULL);

	return bpf_program__attach_kprobe(program, false, function)
		       ?: bpf_program__attach_kprobe(program, false, renamed);
}

int sched_hooks_attach(struct source *source, struct error *err)
{
	for (int i = 0; i < source->skeleton->prog_cnt; i++) {
		const struct bpf_prog_skeleton *program = &source->skeleton->progs[i];
		const char *function = program->name + strlen(KPROBE_PREFIX);

		if (!is_kprobe(*program->prog) || !bpf_program__autoload(*program->prog))
			continue;
		*program->link = attach_kprobe(*program->prog, function);
		if (!*program->link)
			return error_set(err, -errno,
					 "cannot put a kprobe on %s: %m; leave out --scheduler",
					 function);
	}
	return source_attach_object(source, err);
}

void sched_hooks_visit_tasks(struct sched_bpf *bpf)
{
	free(snapshots_iterate(bpf->links.visit_task).items);
}

void sched_hooks_rest(struct sched_bpf *bpf)
{
	memset(bpf->bss->sleepers, 0, sizeof(bpf->bss->sleepers));
	bpf->bss->is_resting = true;
	sched_hooks_visit_tasks(bpf);
	source_rest_hook(&bpf->links.on_return);
	source_rest_hook(&bpf->links.on_switch);
	source_rest_hook(&bpf->links.on_scheduled);
	source_rest_hook(&bpf->links.on_wakeup);
}

bool sched_hooks_resume(struct source *source, struct sched_bpf *bpf)
{
	if (!source_resume_hooks(source))
		return false;
	bpf->bss->is_resting = false;
	sched_hooks_visit_tasks(bpf);
	return true;
}
