/*
 * Operators. Hooks the entries and exits of functions with uprobes, and keeps a stack of open calls
 * for each thread. An exit is matched by frame (see arch/tracing.h), and no return address is
 * replaced, so an exception or a longjmp loses only the calls that it skips.
 *
 * Calls are summed in a tree of nodes, by their caller and their arguments. It sends EVENT_OP_NODE
 * once for each node, from which the recorder works out shapes and FLOPs; EVENT_SPAN as each call
 * ends; and EVENT_OPERAND for large tensors.
 */
#include "autograd_layers.h"
#include "python_modules.h"
#include "site.h"

#define LONG_CALL_NS 1000000
#define MAX_UNCLOSED_SCOPES 4 /* that the exit of one function closes */

struct open_call {
	__u64 sp; /* its frame; a scope outlives the function that opens it, so has its caller's */
	__u64 return_address; /* or 0 if there is none to check */
	__u64 start_ns;
	__u64 start_delay_ns;
	__u64 children_ns;
	__u64 node;
	__u64 object; /* `this`, for a RECIPE_CALLS_ITSELF */
	__u64 weights;
	__u64 module; /* of PyTorch, that it is in or undoes; or 0 */
	__u64 result; /* for a RECIPE_RETURNS_TENSOR within a module, or 0 */
	__u32 function;
	__u32 window; /* 1 + the number of the window that it began in, or 0 if always probed */
	__u32 start_wait_ns;
	__u8 action;
	__u16 flags; /* its recipe's and its callers' */
};

struct ops_thread {
	__u64 depth;
	__u64 too_deep_sp; /* of the outermost call that found calls[] full */
	__u64 sent_delay_ns;
	__u64 pooled_until_ns;
	__u32 pooled_wait_ns; /* wait_ns at that time */
	__u32 too_deep_scopes;
	__u32 space;
	__u32 untimed_function; /* whose next exit ends no call, or 0 */
	__u16 pooled_sleeps;	/* the task's count at pooled_until_ns */
	/* Of the hit that is being handled. */
	__u16 slot;
	__u32 window;
	__u32 leaving; /* the function whose exit was hit, or 0 */
	__u32 wait_ns; /* for a CPU, so far. It wraps, at far more than a window lasts */
	__u64 delay_ns;
	struct reader reader;
	struct module_finder modules;
	struct open_call calls[OPS_MAX_DEPTH];
};

THREAD_MAP(threads, struct ops_thread);
GROWING_MAP(nodes, __u64, struct node_totals, OPS_MAX_NODES);
GROWING_MAP(histograms, __u64, struct op_histogram, OPS_MAX_HISTOGRAMS);

struct ops_state states[MAX_ARMED_PROCESSES];
struct recipe recipes[OPS_MAX_RECIPES];
struct op_histogram no_histogram;
__u64 node_count;

const volatile bool finds_layers = false;

static __always_inline struct open_call *call_at(struct ops_thread *thread, __u64 index)
{
	if (index >= OPS_MAX_DEPTH)
		return NULL;
	barrier_var(index);
	return &thread->calls[index % OPS_MAX_DEPTH];
}

static __always_inline struct open_call *innermost(struct ops_thread *thread)
{
	return call_at(thread, *(volatile __u64 *)&thread->depth - 1);
}

static __always_inline void pop_call(struct ops_thread *thread, __u64 spent_ns)
{
	struct open_call *caller;

	thread->depth--;
	caller = innermost(thread);
	if (caller)
		caller->children_ns += spent_ns;
}

static __always_inline void send_span(struct ops_thread *thread, __u64 node, __u64 duration_ns,
				      __u64 self_ns, __u64 weights)
{
	struct span_event span = { .head = thread->reader.event.head,
				   .node = node,
				   .duration_ns = duration_ns,
				   .self_ns = self_ns,
				   .delay_ns = thread->delay_ns - thread->sent_delay_ns,
				   .weights = weights };

	span.head.type = EVENT_SPAN;
	/* Long calls get more of the ring: they are few, and steps are found among them. */
	if (ring_send(&span.head, sizeof(span),
		      duration_ns >= LONG_CALL_NS ? RING_FOR_TOTALS : RING_FOR_DETAIL))
		thread->sent_delay_ns = thread->delay_ns;
	else
		atomic_add(&lost_events, 1);
}

/* Returns false if there is no room for it. */
static __always_inline bool add_duration(__u64 name_key, __u64 spent_ns, bool by_tail_call)
{
	struct op_histogram *histogram = bpf_map_lookup_elem(&histograms, &name_key);
	__u64 bucket = histogram_bucket(spent_ns);

	if (!histogram) {
		bpf_map_update_elem(&histograms, &name_key, &no_histogram, BPF_NOEXIST);
		histogram = bpf_map_lookup_elem(&histograms, &name_key);
	}
	barrier_var(bucket);
	if (!histogram || bucket >= HISTOGRAM_BUCKETS)
		return false;
	if (by_tail_call)
		atomic_add(&histogram->tail_calls, 1);
	atomic_raise(&histogram->min_ns_inverted, ~spent_ns);
	atomic_raise(&histogram->max_ns, spent_ns);
	__sync_fetch_and_add(&histogram->buckets[bucket], 1);
	return true;
}

static __always_inline __u64 less(__u64 total_ns, __u64 part_ns, __u64 least_ns)
{
	return total_ns > part_ns + least_ns ? total_ns - part_ns : least_ns;
}

/*
 * One wait for a CPU can last as long as a thousand short calls, and often falls in their probes.
 * Scaled up with the call that it hit, it would outweigh them all. So a windowed call is timed
 * without its waits, and all such calls get the process's mean rate of waiting.
 *
 * That rate is over the time since the thread's last windowed call ended, which makes it steadier.
 * If the thread slept meanwhile, it is over this call alone: waits after waking delay no operator.
 */
static __always_inline void pool_waits(struct ops_thread *thread, const struct open_call *call)
{
	struct ops_state *state = &states[thread->slot % MAX_ARMED_PROCESSES];
	__u64 time_ns = thread->reader.event.head.time_ns;
	__u16 sleeps = bpf_get_current_task_btf()->nvcsw;
	bool has_lost_track =
		sleeps != thread->pooled_sleeps || time_ns - thread->pooled_until_ns > (__u32)~0;
	__u32 waited_ns;

	if (has_lost_track && thread->pooled_until_ns < call->start_ns) {
		thread->pooled_until_ns = call->start_ns;
		thread->pooled_wait_ns = call->start_wait_ns;
	}
	waited_ns = thread->wait_ns - thread->pooled_wait_ns;
	atomic_add(&state->window_active_ns, less(time_ns - thread->pooled_until_ns, waited_ns, 0));
	if (waited_ns)
		atomic_add(&state->window_waited_ns, waited_ns);
	thread->pooled_until_ns = time_ns;
	thread->pooled_wait_ns = thread->wait_ns;
	thread->pooled_sleeps = sleeps;
}

/* The innermost call's time as its caller counts time: with waits, unless that is windowed. */
static __always_inline __u64 time_for_caller(struct ops_thread *thread,
					     const struct open_call *call, __u64 spent_ns)
{
	const struct open_call *caller = call_at(thread, thread->depth - 2);
	__u32 waited_ns = thread->wait_ns - call->start_wait_ns;

	if (caller && caller->window)
		return call->window ? spent_ns : less(spent_ns, waited_ns, 0);
	return call->window ? spent_ns + waited_ns : spent_ns;
}

/* The functions that are not static are verified once, and not at each call. */

__noinline int end_innermost(struct ops_thread *thread, bool by_tail_call)
{
	struct open_call *call = thread ? innermost(thread) : NULL;
	__u64 elapsed_ns, delay_ns, spent_ns;
	struct node_totals *totals;

	if (!call)
		return 0;
	elapsed_ns = thread->reader.event.head.time_ns - call->start_ns;
	delay_ns = thread->delay_ns - call->start_delay_ns;
	if (call->window) {
		delay_ns += thread->wait_ns - call->start_wait_ns;
		pool_waits(thread, call);
	}
	spent_ns = less(elapsed_ns, delay_ns, call->children_ns);
	totals = bpf_map_lookup_elem(&nodes, &(__u64){ call->node });
	if (totals) {
		atomic_add(&totals->timed_calls, 1);
		atomic_add(&totals->total_ns, spent_ns);
		atomic_add(&totals->self_ns, spent_ns - call->children_ns);
		if (!add_duration(totals->name_key, spent_ns, by_tail_call))
			atomic_add(&states[thread->slot % MAX_ARMED_PROCESSES].uncounted_calls, 1);
		/* A graph's node is an object, which holds its weights. */
		send_span(thread, call->node, elapsed_ns, spent_ns - call->children_ns,
			  call->weights ?: call->object);
	}
	if (call->result && !by_tail_call)
		autograd_note_result(&thread->reader, call->result, call->module);
	pop_call(thread, time_for_caller(thread, call, spent_ns));
	return 0;
}

/* A call whose exit was missed can still lie above sp, but its return address is soon gone. */
static __always_inline bool is_open(const struct ops_thread *thread, const struct open_call *call,
				    __u64 sp)
{
	return call->sp >= sp && (!call->window || call->window == thread->window) &&
	       (!call->return_address || call->function == thread->leaving ||
		frame_return_address(call->sp) == call->return_address);
}

/* Drops the calls whose exits were not seen. */
__noinline int drop_abandoned(struct ops_thread *thread, __u64 sp)
{
	if (!thread)
		return 0;
	for (int i = 0; i < OPS_MAX_DEPTH; i++) {
		struct open_call *call = innermost(thread);

		if (!call || is_open(thread, call, sp))
			break;
		pop_call(thread, call->children_ns);
	}
	if (thread->too_deep_sp < sp)
		thread->too_deep_sp = 0;
	return 0;
}

static __always_inline struct node_totals *add_node(struct ops_thread *thread)
{
	struct node_event *event = &thread->reader.event;
	struct node_totals first = { .name_key = event->name_key };
	__u64 size_bytes =
		__builtin_offsetof(struct node_event, words) + event->word_count * sizeof(__u64);

	/* The recorder needs the model too, to name the layer. */
	event->modules.outer = 0;
	if (event->modules.inner) {
		python_find_modules(&thread->modules, event->head.target.space, true);
		event->modules.outer = thread->modules.found.outer;
	}
	barrier_var(size_bytes);
	event->head.type = EVENT_OP_NODE;
	/* Two threads may both describe it, which does no harm. */
	if (size_bytes > sizeof(*event) || !ring_send(&event->head, size_bytes, RING_FOR_TOTALS))
		return NULL;
	if (!bpf_map_update_elem(&nodes, &event->node, &first, BPF_NOEXIST))
		atomic_add(&node_count, 1);
	return bpf_map_lookup_elem(&nodes, &event->node);
}

static __always_inline struct node_totals *find_node(struct ops_thread *thread, __u64 parent)
{
	struct reader *reader = &thread->reader;
	struct node_event *event = &reader->event;
	__u64 mode = event->mode * 2 + event->is_windowed;
	struct node_totals *totals;

	event->parent = parent;
	event->node = mix(mix(mix(reader->hash, parent), mode), event->modules.inner);
	event->lacks_detail = false;
	totals = bpf_map_lookup_elem(&nodes, &event->node);
	if (!totals && node_count >= OPS_MAX_DETAILED_NODES) {
		event->parent = 0;
		event->node = mix(mix(event->name_key, 1), mode);
		event->lacks_detail = true;
		event->modules.inner = 0;
		event->word_count = reader->name_words;
		totals = bpf_map_lookup_elem(&nodes, &event->node);
	}
	return totals ?: add_node(thread);
}

/* Only an operator that no other has called looks at Python's frames. */
static __always_inline __u64 module_of_call(struct ops_thread *thread, const struct recipe *recipe,
					    __u64 callers_module, __u32 callers_flags)
{
	const struct reader *reader = &thread->reader;

	if (!finds_layers)
		return 0;
	if (recipe->flags & RECIPE_UNDOES_LAYER)
		return autograd_module_of(reader,
					  reader_argument(reader, recipe->steps[0].argument));
	if (!(recipe->flags & RECIPE_MAY_BE_IN_LAYER) || callers_flags & RECIPE_MAY_BE_IN_LAYER ||
	    callers_module)
		return callers_module;
	python_find_modules(&thread->modules, reader->event.head.target.space, false);
	return thread->modules.found.inner;
}

static __always_inline void count_call(struct ops_state *state, struct node_totals *totals,
				       const struct node_event *event)
{
	atomic_add(&totals->calls, 1);
	if (state->last_tid != event->head.tid) {
		state->last_tid = event->head.tid;
		state->thread_changes++;
	}
	if (!event->is_windowed && event->mode != OPS_ALL_ARMED) {
		atomic_add(&state->always_on_calls, 1);
		atomic_add(&state->always_on_window_calls, event->mode == OPS_IN_WINDOW);
	}
	if (event->name_key == state->boundary_key) {
		atomic_add(&state->boundary_calls, 1);
		atomic_add(&state->boundary_window_calls, event->mode == OPS_IN_WINDOW);
	}
}

/* A step's boundary opens or closes a window. Returns whether the call is to be counted. */
static __always_inline bool pass_boundary(struct ops_state *state, struct node_event *event)
{
	if (event->name_key == state->boundary_key)
		event->mode = state->mode = state->next_mode;
	return !event->is_windowed || event->mode == OPS_IN_WINDOW;
}

static __always_inline void enter(struct ops_thread *thread, struct ops_state *state,
				  const struct recipe *recipe)
{
	struct open_call *call = innermost(thread), caller = { .sp = ~0ULL };
	struct reader *reader = &thread->reader;
	struct node_totals *totals;
	__u64 module;
	bool is_marker;

	if (call)
		caller = *call;
	if (recipe->flags & RECIPE_IS_LIBRARY && caller.flags & RECIPE_HIDES_LIBRARIES)
		return;
	reader->offsets = state->offsets;
	reader->operand_flags =
		caller.flags & RECIPE_READS_TENSORS || !large_elements
			? 0
			: recipe->flags & (RECIPE_READS_TENSORS | RECIPE_WRITES_FIRST);
	reader_follow(reader, recipe);
	is_marker = reader_is_untimed(reader, recipe);
	if (is_marker)
		thread->untimed_function = reader->event.function;
	if (!pass_boundary(state, &reader->event))
		return;
	if (recipe->flags & RECIPE_CALLS_ITSELF &&
	    caller.object == reader->arguments[HIDDEN_RESULT_ARGUMENTS])
		return;
	module = reader->event.modules.inner =
		module_of_call(thread, recipe, caller.module, caller.flags);
	totals = find_node(thread, caller.node);
	if (!totals) {
		atomic_add(&state->uncounted_calls, 1);
		return;
	}
	count_call(state, totals, &reader->event);
	if (recipe->action == ACTION_INSTANT || recipe->action == ACTION_COUNTER) {
		send_span(thread, reader->event.node, 0,
			  recipe->action == ACTION_COUNTER ? reader->arguments[1] : 0, 0);
		return;
	}
	if (is_marker)
		return;
	call = call_at(thread, thread->depth);
	if (!call) {
		if (recipe->action == ACTION_SCOPE_BEGIN)
			thread->too_deep_scopes++;
		else if (!thread->too_deep_sp)
			thread->too_deep_sp = reader->sp;
		return;
	}
	*call = (struct open_call){
		.sp = recipe->action == ACTION_SCOPE_BEGIN ? caller.sp : reader->sp,
		.return_address =
			recipe->action == ACTION_CALL ? frame_return_address(reader->sp) : 0,
		.start_ns = reader->event.head.time_ns,
		.start_delay_ns = thread->delay_ns,
		.start_wait_ns = thread->wait_ns,
		.node = reader->event.node,
		.object = recipe->flags & RECIPE_CALLS_ITSELF
				  ? reader->arguments[HIDDEN_RESULT_ARGUMENTS]
				  : 0,
		.weights = reader->weights,
		.module = module,
		.result =
			module && recipe->flags & RECIPE_RETURNS_TENSOR ? reader->arguments[0] : 0,
		.function = reader->event.function,
		.window = reader->event.is_windowed ? thread->window : 0,
		.action = recipe->action,
		.flags = recipe->flags | caller.flags,
	};
	thread->depth++;
}

/* Ends an ACTION_UNTIL_NEXT, which has no exit, if its frame is at or below sp. */
__noinline int end_open_ended(struct ops_thread *thread, __u64 sp)
{
	struct open_call *call = thread ? innermost(thread) : NULL;

	if (call && call->action == ACTION_UNTIL_NEXT && call->sp <= sp &&
	    (!call->window || call->window == thread->window))
		end_innermost(thread, false);
	return 0;
}

static __always_inline void leave(struct ops_thread *thread, bool by_tail_call)
{
	struct open_call *call;

	if (thread->untimed_function == thread->reader.event.function) {
		thread->untimed_function = 0;
		return;
	}
	thread->leaving = thread->reader.event.function;
	end_open_ended(thread, thread->reader.sp);
	drop_abandoned(thread, thread->reader.sp);
	thread->leaving = 0;
	call = innermost(thread);
	/* Drops the scopes that the function opened and never closed. */
	for (int i = 0; i < MAX_UNCLOSED_SCOPES && call && call->action == ACTION_SCOPE_BEGIN &&
			call->sp != ~0ULL;
	     i++) {
		pop_call(thread, call->children_ns);
		call = innermost(thread);
	}
	if (call && call->function == thread->reader.event.function && !thread->too_deep_sp)
		end_innermost(thread, by_tail_call);
}

static __always_inline void add_to_scope(struct ops_thread *thread, const struct recipe *recipe)
{
	struct open_call *call;
	struct node_totals *totals;

	drop_abandoned(thread, thread->reader.sp);
	call = innermost(thread);
	if (thread->too_deep_scopes) {
		if (recipe->action == ACTION_SCOPE_END)
			thread->too_deep_scopes--;
	} else if (call && recipe->action == ACTION_SCOPE_END) {
		if (call->action == ACTION_SCOPE_BEGIN)
			end_innermost(thread, false);
	} else if (call && (totals = bpf_map_lookup_elem(&nodes, &call->node))) {
		atomic_add(&totals->declared_flops, thread->reader.arguments[0]);
		atomic_add(&totals->declared_bytes, thread->reader.arguments[1]);
	}
}

static __always_inline bool read_entry(struct ops_thread *thread, struct task_struct *task,
				       const struct registers *regs,
				       const struct site_layout *layout)
{
	struct reader *reader = &thread->reader;

	if (!event_identify(&reader->event.head, task))
		return false;
	if (thread->space != reader->event.head.target.space) {
		thread->space = reader->event.head.target.space;
		thread->depth = thread->too_deep_sp = thread->too_deep_scopes = 0;
		thread->modules.call_code = 0;
	}
#pragma unroll
	for (int i = 0; i < ARGUMENT_REGISTERS; i++)
		reader->arguments[i] = site_value(regs, &layout->entry.values[i]);
	reader->sp = site_entry_frame(layout, regs);
	return true;
}

static __always_inline void pass_entry(struct ops_thread *thread, struct ops_state *state,
				       const struct recipe *recipe)
{
	bool is_function = recipe->action == ACTION_CALL || recipe->action == ACTION_UNTIL_NEXT;
	struct reader *reader = &thread->reader;

	if (recipe->action == ACTION_SCOPE_END || recipe->action == ACTION_WORK) {
		add_to_scope(thread, recipe);
		return;
	}
	if (thread->untimed_function == reader->event.function)
		thread->untimed_function = 0;
	if (recipe->flags & RECIPE_ON_FIRST_THREAD && (__u32)read_word(reader->arguments[0]))
		return;
	/* The functions that mark a start can be called from different depths of the stack. */
	end_open_ended(thread, recipe->action == ACTION_UNTIL_NEXT ? ~0ULL : reader->sp);
	/* An open call with this frame is over, unless this is a USDT site within it. */
	drop_abandoned(thread, is_function ? reader->sp + 1 : reader->sp);
	/* While a window waits for a boundary that is itself windowed, each call is looked at. */
	if (!reader->event.is_windowed || reader->event.mode == OPS_IN_WINDOW ||
	    (state->is_boundary_windowed && state->next_mode == OPS_IN_WINDOW))
		enter(thread, state, recipe);
	else if (recipe->untimed.words[0])
		thread->untimed_function = reader->event.function;
}

SEC("uprobe")
int on_site(struct registers *regs)
{
	union ops_cookie site = { .bits = 0 };
	bool is_ours = site_cookie(regs, &site.bits);
	struct ops_state *state = &states[site.slot % MAX_ARMED_PROCESSES];
	const struct recipe *recipe = &recipes[site.recipe % OPS_MAX_RECIPES];
	const struct site_layout *layout = site_layout(site.layout);
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 time_ns = bpf_ktime_get_ns(), spent_ns;
	struct thread_notes *notes;
	struct ops_thread *thread;

	if (!is_ours)
		return 0;
	if (site.function == OP_GATE) {
		atomic_add(&state->gate_calls, 1);
		return 0;
	}
	if (!active || !layout || site.generation != state->generation)
		return 0;
	thread = thread_storage(&threads, task);
	notes = thread_notes(task);
	if (!thread || !notes) {
		atomic_add(&state->uncounted_calls, layout->roles & SITE_ENTRY);
		return 0;
	}
	thread->reader.sp = regs->sp;
	/* At an exit, the thread's identity is still there from the entry. */
	if (layout->roles & SITE_ENTRY && !read_entry(thread, task, regs, layout))
		return 0;
	thread->reader.event.head.time_ns = time_ns;
	thread->reader.event.function = site.function;
	thread->reader.event.is_windowed = site.is_windowed;
	thread->reader.event.mode = state->mode;
	thread->window = state->windows_ended + 1;
	thread->delay_ns = notes->delay_ns;
	thread->wait_ns = run_delay_ns(task);
	thread->slot = site.slot;
	if (layout->roles & SITE_ENTRY)
		pass_entry(thread, state, recipe);
	if (site_exits(layout, regs))
		leave(thread, layout->roles & SITE_TAIL_IF_TAKEN &&
				      branch_is_taken(layout->condition, regs));
	/* The kernel single-steps after this program, so an exit's cost delays only the caller. */
	spent_ns = bpf_ktime_get_ns() - time_ns + site_trap_ns(layout);
	notes->delay_ns += spent_ns;
	atomic_add(site.is_windowed ? &state->window_cost_ns : &state->cost_ns, spent_ns);
	return 0;
}
