#include "analysis/stacks/folding.h"

/* Above the 32 bits of a folded stack: it has a Python frame, or it has entered the profiler. */
#define IS_MARKED (1ULL << 32)

/*
 * How the names begin of the functions by which the kernel enters a probe or a tracepoint. A bare
 * bpf_prog_ is not among them, as the target's own seccomp filter has such a name too.
 */
static const char *const profiler_entries[] = {
	"asm_exc_int3",		"asm_exc_debug",    "__x64_sys_uprobe", "__x64_sys_uretprobe",
	"uprobe_notify_resume", "uprobe_prog_run",  "uprobe_mmap",	"kprobe_ftrace_",
	"__traceiter_",		"__bpf_trace_",	    "bpf_trace_run",	"bpf_trampoline",
	"__perf_sw_event",	"___perf_sw_event", "trace_syscall_e",
};

static bool enters_profiler(const struct dictionary *dictionary, const struct frame *frame)
{
	for (size_t i = 0; frame->kind == FRAME_KERNEL && i < ARRAY_SIZE(profiler_entries); i++) {
		if (starts_with(dictionary_string(dictionary, frame->function),
				profiler_entries[i]))
			return true;
	}
	return false;
}

static uint64_t fold_profiler(void *context, uint64_t caller, uint32_t id)
{
	struct dictionary *dictionary = context;
	struct frame frame = dictionary->frames.items[id];

	if (caller & IS_MARKED)
		return caller;
	if (!enters_profiler(dictionary, &frame))
		return dictionary_add_stack(dictionary, (uint32_t)caller, id);
	frame.function = dictionary_add_string(dictionary, FRAME_PROFILER);
	return IS_MARKED | dictionary_add_stack(dictionary, (uint32_t)caller,
						dictionary_add_frame(dictionary, &frame));
}

static uint64_t fold_interpreter(void *context, uint64_t caller, uint32_t frame)
{
	struct dictionary *dictionary = context;
	enum frame_kind kind = dictionary->frames.items[frame].kind;

	if (kind == FRAME_INTERPRETER)
		return caller;
	return dictionary_add_stack(dictionary, (uint32_t)caller, frame) |
	       (kind == FRAME_PYTHON ? IS_MARKED : caller & IS_MARKED);
}

uint32_t folding_apply(struct folding *folding, struct dictionary *dictionary, uint32_t stack)
{
	uint64_t folded = stack_memo_get(&folding->interpreter, dictionary, stack, fold_interpreter,
					 dictionary);

	if (folded & IS_MARKED)
		stack = (uint32_t)folded;
	if (dictionary_top(dictionary, stack)->kind != FRAME_KERNEL)
		return stack;
	return (uint32_t)stack_memo_get(&folding->profiler, dictionary, stack, fold_profiler,
					dictionary);
}

void folding_cleanup(struct folding *folding)
{
	stack_memo_cleanup(&folding->interpreter);
	stack_memo_cleanup(&folding->profiler);
}
