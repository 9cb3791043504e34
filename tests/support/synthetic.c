#include "support/synthetic.h"

#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>

#define FIRST_START_UNIX_NS (1700000000 * NS_PER_S)
#define FLUSH_MS 1000
#define UNFINISHED_PATH ".unfinished"

uint64_t synth_ns(double time_ms)
{
	return (uint64_t)llround(time_ms * MS);
}

uint32_t synth_string(struct synth *s, const char *text)
{
	return text ? capture_string(&s->writer, text) : 0;
}

static struct frame parse_frame(struct synth *s, char *text)
{
	char *function = strsep(&text, "@"), *place = strsep(&text, ":");
	struct frame frame = { .function = synth_string(s, function) };

	if (*function == '[') {
		frame.kind = FRAME_GAP;
	} else if (text) {
		frame.kind = strstr(place, ".so") ? FRAME_NATIVE : FRAME_PYTHON;
		frame.module = synth_string(s, basename(place));
		frame.file = synth_string(s, place);
		frame.line = strtoul(text, NULL, 10);
	} else {
		frame.module = synth_string(s, place ?: "app");
		if (place && strcmp(place, "[kernel]") == 0)
			frame.kind = FRAME_KERNEL;
		else if (place && strcmp(place, "python") == 0)
			frame.kind = FRAME_INTERPRETER;
	}
	return frame;
}

uint32_t synth_stack(struct synth *s, const char *frames)
{
	scoped(memory) char *copy = xstrdup(frames);
	struct dictionary *dictionary = &s->writer.dictionary;
	uint32_t stack = 0;

	for (char *rest = copy; rest;) {
		struct frame frame = parse_frame(s, strsep(&rest, ";"));

		stack = dictionary_add_stack(dictionary, stack,
					     dictionary_add_frame(dictionary, &frame));
	}
	return stack;
}

struct record *synth_add_record(struct synth *s, double time_ms, struct record record)
{
	record.time_ns = synth_ns(time_ms);
	record.process = s->process;
	return vec_push(&s->records, record);
}

void synth_source(struct synth *s, const char *name, enum status status, const char *reason)
{
	synth_add(s, 0, RECORD_SOURCE,
		  .source = { synth_string(s, name), status, synth_string(s, reason) })
		->process = 0;
}

void synth_cost(struct synth *s, double time_ms, const char *source, double overhead_ms,
		uint64_t lost_events)
{
	synth_add(s, time_ms, RECORD_COST,
		  .cost = { synth_string(s, source), synth_ns(overhead_ms), lost_events })
		->process = 0;
}

void synth_property(struct synth *s, enum property_section section, const char *key,
		    const char *value)
{
	enum property_kind kind =
		value[strspn(value, "0123456789.")] ? PROPERTY_TEXT : PROPERTY_NUMBER;

	synth_add(s, 0, RECORD_PROPERTY,
		  .property = { section, kind, synth_string(s, key), synth_string(s, value) })
		->process = 0;
}

void synth_peaks(struct synth *s, double gflops_per_s, double gb_per_s)
{
	const char *gflops = fixture_keep(s->fx, string_printf("%g", gflops_per_s));
	const char *gb = fixture_keep(s->fx, string_printf("%g", gb_per_s));

	synth_property(s, PROPERTY_HOST, "core_peak_gflops_per_s", gflops);
	synth_property(s, PROPERTY_HOST, "core_peak_gb_per_s", gb);
	synth_property(s, PROPERTY_HOST, "peak_gflops_per_s", gflops);
	synth_property(s, PROPERTY_HOST, "peak_gb_per_s", gb);
}

static int create_file(void)
{
	int fd = open(UNFINISHED_PATH, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd < 0)
		fail_msg("cannot begin a capture: %m; save the last one first");
	return fd;
}

struct synth *synth_begin(struct fixture *fx)
{
	static const char *const exact[] = { "processes",  "stacks",  "sched", "ops",
					     "heap",	   "tensor",  "gc",    "io",
					     "throttling", "pressure" };
	struct synth *s = xcalloc(1, sizeof(*s));

	*s = (struct synth){ .host = "node1", .command = "app", .fx = fx };
	capture_writer_init(&s->writer, create_file());
	for (size_t i = 0; i < ARRAY_SIZE(exact); i++)
		synth_source(s, exact[i], STATUS_EXACT, NULL);
	synth_source(s, "cpu", STATUS_ESTIMATED, "sampled");
	synth_source(s, "resident", STATUS_ESTIMATED, "polled");
	synth_source(s, "layout", STATUS_ESTIMATED, "polled");
	synth_source(s, "pages", STATUS_ESTIMATED, "sampled faults");
	synth_process(s, 0, 100, "app");
	return s;
}

struct record *synth_process(struct synth *s, double start_ms, uint32_t pid, const char *name)
{
	s->process = ++s->last_process;
	synth_thread(s, pid, name);
	return synth_add(s, start_ms, RECORD_PROCESS,
			 .identity = { pid, s->thread_name, s->thread_name });
}

void synth_thread(struct synth *s, uint32_t tid, const char *name)
{
	s->tid = tid;
	s->thread_name = synth_string(s, name);
}

void synth_exit(struct synth *s, double time_ms)
{
	bool is_used[POOL_KINDS] = {};

	vec_for_each(record, &s->records) {
		if (record->type == RECORD_ALLOC && record->process == s->process)
			is_used[record->block.pool] = true;
	}
	for (int pool = 0; pool < POOL_KINDS; pool++) {
		if (is_used[pool])
			synth_add(s, time_ms, RECORD_POOL_END, .epoch = { pool });
	}
	synth_add(s, time_ms, RECORD_EXIT);
}

/*
 * The record that has the totals of the second in which time_ms falls. Those of one type are told
 * apart by their first key_count fields.
 */
static struct record *find_totals(struct synth *s, double time_ms, size_t key_count,
				  struct record key)
{
	double flush_ms = ceil(time_ms / FLUSH_MS) * FLUSH_MS;
	uint64_t flush_ns = synth_ns(flush_ms);

	vec_for_each(record, &s->records) {
		if (record->type == key.type && record->time_ns == flush_ns &&
		    record->process == s->process &&
		    memcmp(record->fields, key.fields, key_count * sizeof(key.fields[0])) == 0)
			return record;
	}
	return synth_add_record(s, flush_ms, key);
}

#define TOTALS(s, time_ms, key_count, ...) \
	find_totals(s, time_ms, key_count, (struct record){ __VA_ARGS__ })

static struct record *thread_totals(struct synth *s, double time_ms)
{
	return TOTALS(s, time_ms, 1, RECORD_THREAD, .thread = { s->tid, s->thread_name });
}

static struct record *wait_totals(struct synth *s, double time_ms, enum wait_reason reason)
{
	return TOTALS(s, time_ms, 2, RECORD_WAIT_TOTALS, .wait_totals = { s->tid, reason });
}

/* A state that lasts across a flush is split between the totals on either side of it. */
static void add_state(struct synth *s, double from_ms, double to_ms, enum thread_state state,
		      enum wait_reason reason)
{
	for (double start_ms = from_ms; start_ms < to_ms;) {
		double end_ms = fmin((floor(start_ms / FLUSH_MS) + 1) * FLUSH_MS, to_ms);
		uint64_t time_ns = synth_ns(end_ms - start_ms);

		thread_totals(s, end_ms)->thread.state_ns[state] += time_ns;
		if (state == THREAD_BLOCKED)
			wait_totals(s, end_ms, reason)->wait_totals.total_ns += time_ns;
		start_ms = end_ms;
	}
	synth_add(s, to_ms, RECORD_STATE,
		  .state = { s->tid, state, synth_ns(to_ms - from_ms), reason });
}

void synth_run(struct synth *s, double from_ms, double to_ms, const char *stack)
{
	uint32_t id = synth_stack(s, stack);

	add_state(s, from_ms, to_ms, THREAD_RUNNING, WAIT_OTHER);
	thread_totals(s, to_ms)->thread.switches++;
	while (from_ms < to_ms) {
		double weight_ms = fmin(SYNTH_SAMPLE_MS, to_ms - from_ms);

		synth_add(s, from_ms + weight_ms / 2, RECORD_SAMPLE,
			  .sample = { s->tid, id, synth_ns(weight_ms), s->layer, s->task });
		from_ms += SYNTH_SAMPLE_MS;
	}
}

struct record *synth_wait_for_cpu(struct synth *s, double from_ms, double to_ms)
{
	uint64_t wait_ns = synth_ns(to_ms - from_ms);
	struct record *totals = thread_totals(s, to_ms);

	totals->thread.max_runqueue_ns = MAX(totals->thread.max_runqueue_ns, wait_ns);
	TOTALS(s, to_ms, 2, RECORD_RUNQUEUE, .runqueue = { s->tid, runqueue_bucket(wait_ns) })
		->runqueue.waits++;
	add_state(s, from_ms, to_ms, THREAD_RUNNABLE, WAIT_OTHER);
	return vec_last(&s->records);
}

struct record *synth_block(struct synth *s, double from_ms, double to_ms, enum wait_reason reason,
			   const char *stack)
{
	struct record *totals = wait_totals(s, to_ms, reason);

	totals->wait_totals.count++;
	totals->wait_totals.placed_count++;
	totals->wait_totals.placed_ns += synth_ns(to_ms - from_ms);
	add_state(s, from_ms, to_ms, THREAD_BLOCKED, reason);
	return synth_add(s, to_ms, RECORD_WAIT,
			 .wait = { s->tid, synth_stack(s, stack), reason,
				   .total_ns = synth_ns(to_ms - from_ms), .count = 1,
				   .period = 1 });
}

struct record *synth_await(struct synth *s, double from_ms, double to_ms, enum wait_reason reason,
			   const char *stack, uint64_t process, uint32_t tid)
{
	struct record *wait = synth_block(s, from_ms, to_ms, reason, stack);

	wait[-1].state.waker_process = process;
	wait[-1].state.waker_tid = tid;
	return wait;
}

struct record *synth_allreduce(struct synth *s, double from_ms, double to_ms,
			       struct synth_member *member)
{
	uint32_t name = synth_string(s, member->group ?: "0");
	uint64_t id = s->process << 24 | name;

	synth_add(s, from_ms, RECORD_COLLECTIVE,
		  .collective = { s->tid, synth_string(s, "allreduce"), 0, 1024 + 1,
				  COLLECTIVE_NEEDS_ALL, id, ++member->calls, ++member->sequence,
				  synth_string(s, "gloo"), name, member->rank, member->size });
	return synth_add(s, to_ms, RECORD_COLLECTIVE_WAIT,
			 .collective_wait = { s->tid, synth_ns(to_ms - from_ms), id,
					      member->calls }) -
	       1;
}

void synth_resident(struct synth *s, double time_ms, uint64_t bytes)
{
	uint64_t peak_bytes = bytes;

	vec_for_each(record, &s->records) {
		if (record->type == RECORD_RESIDENT && record->process == s->process &&
		    record->time_ns <= synth_ns(time_ms))
			peak_bytes = MAX(peak_bytes, record->resident.bytes);
	}
	synth_add(s, time_ms, RECORD_RESIDENT, .resident = { bytes, peak_bytes });
}

void synth_allocate(struct synth *s, double from_ms, double to_ms, enum pool_kind pool,
		    uint64_t bytes, const char *stack)
{
	struct record block =
		*synth_add(s, from_ms, RECORD_ALLOC,
			   .block = { s->tid, synth_stack(s, stack), bytes, .pool = pool });

	if (to_ms == SYNTH_NEVER_FREED)
		return;
	block.type = RECORD_FREE;
	block.block.age_ns = synth_ns(to_ms - from_ms);
	synth_add_record(s, to_ms, block);
}

void synth_operator_function(struct synth *s, const char *function, const char *name)
{
	synth_add(s, 0, RECORD_OP_FUNCTION,
		  .op_function = { synth_string(s, function), synth_string(s, name) })
		->process = 0;
}

struct synth_node synth_node(struct synth *s, struct synth_node node)
{
	node.id = ++s->last_node;
	synth_add(s, 0, RECORD_OP_NODE,
		  .node = { .id = node.id,
			    .parent = node.parent ? node.parent->id : 0,
			    .name = synth_string(s, node.name),
			    .kind = node.kind,
			    .shape = synth_string(s, node.shape),
			    .label = synth_string(s, node.label),
			    .work = node.work,
			    .flops = node.flops,
			    .bytes = node.bytes,
			    .tokens = node.tokens,
			    .flags = node.flags,
			    .scale = node.scale,
			    .layer = node.layer });
	return node;
}

void synth_calls(struct synth *s, double time_ms, const struct synth_node *node, uint64_t calls,
		 double each_ms, double each_callees_ms)
{
	uint64_t each_ns = synth_ns(each_ms), self_ns = synth_ns(each_ms - each_callees_ms);
	uint32_t name = synth_string(s, node->name);
	struct record *totals =
		TOTALS(s, time_ms, 1, RECORD_NODE_TOTALS, .node_totals = { node->id });

	totals->node_totals.calls += calls;
	if (node->kind >= OP_INSTANT)
		return;
	totals->node_totals.timed_calls += calls;
	totals->node_totals.total_ns += calls * each_ns;
	totals->node_totals.self_ns += calls * self_ns;
	totals = TOTALS(s, time_ms, 1, RECORD_OP_TOTALS, .op_totals = { name, .min_ns = each_ns });
	totals->op_totals.min_ns = MIN(totals->op_totals.min_ns, each_ns);
	totals->op_totals.max_ns = MAX(totals->op_totals.max_ns, each_ns);
	TOTALS(s, time_ms, 2, RECORD_OP_BUCKET, .op_bucket = { name, histogram_bucket(each_ns) })
		->op_bucket.calls += calls;
}

void synth_call(struct synth *s, double from_ms, double to_ms, const struct synth_node *node,
		double callees_ms)
{
	synth_calls(s, to_ms, node, 1, to_ms - from_ms, callees_ms);
	synth_add(s, to_ms, RECORD_SPAN,
		  .span = { .tid = s->tid,
			    .name = synth_string(s, node->name),
			    .duration_ns = synth_ns(to_ms - from_ms),
			    .node = node->id,
			    .self_ns = synth_ns(to_ms - from_ms - callees_ms),
			    .weights = node->weights });
}

/* Among records of one time, the host is described first, and a call precedes its totals. */
static int order_of(const struct record *record)
{
	if (record->type == RECORD_PROPERTY)
		return 0;
	if (record->type == RECORD_NODE_TOTALS || record->type == RECORD_OP_TOTALS ||
	    record->type == RECORD_OP_BUCKET)
		return 2;
	return 1;
}

static int compare_records(const void *left, const void *right)
{
	const struct record *a = *(void *const *)left, *b = *(void *const *)right;

	return FIRST_OF(COMPARE(a->time_ns, b->time_ns), COMPARE(order_of(a), order_of(b)),
			COMPARE(a, b));
}

static void write_record(struct synth *s, struct record record)
{
	record.time_ns += s->writer.origin_ns;
	capture_write(&s->writer, &record);
}

static void write_flush(struct synth *s, uint64_t time_ns)
{
	write_record(s,
		     (struct record){ RECORD_TICK, time_ns, .tick = { time_ns / 100, 40 * MIB } });
	assert_int_equal(capture_flush(&s->writer), 0);
}

static void end_file(struct synth *s, uint64_t time_ns, const char *path)
{
	if (!s->is_cut_short)
		write_record(s, (struct record){ RECORD_END, time_ns,
						 .end = { s->has_exited, s->exit_code } });
	assert_int_equal(capture_flush(&s->writer), 0);
	close(s->writer.fd);
	if (s->rotation_ms)
		path = fixture_keep(s->fx, string_printf("%s/%lu.ops", path, s->writer.rotations));
	assert_int_equal(rename(UNFINISHED_PATH, path), 0);
}

static void write_session(struct synth *s, const char *path)
{
	uint64_t start_unix_ns = FIRST_START_UNIX_NS + synth_ns(s->start_ms);

	/* The writer dates a rotated file by the real clocks, so this is on the monotonic one. */
	s->writer.origin_ns = start_unix_ns - (clock_read_ns(CLOCK_REALTIME) - now_ns());
	write_record(s, (struct record){ RECORD_SESSION,
					 .session = { synth_string(s, s->id ?: path), start_unix_ns,
						      synth_string(s, s->command) } });
	synth_property(s, PROPERTY_HOST, "hostname", s->host);
}

void synth_save(struct synth *s, double end_ms, const char *path)
{
	scoped(vec) vec(struct record *) sorted = {};
	scoped(rotation_state) struct rotation_state rotation_state = {};
	uint64_t end_ns = synth_ns(end_ms), flush_ns = 0;
	size_t written = 0;

	if (s->rotation_ms) {
		s->writer.rotation_state = &rotation_state;
		assert_int_equal(mkdir(path, 0777), 0);
	}
	write_session(s, path);
	vec_for_each(record, &s->records) {
		record->time_ns = MIN(record->time_ns, end_ns);
		vec_push(&sorted, record);
	}
	vec_sort(&sorted, compare_records);
	while (flush_ns < end_ns) {
		flush_ns = MIN(flush_ns + synth_ns(FLUSH_MS), end_ns);
		while (written < sorted.count && sorted.items[written]->time_ns <= flush_ns)
			write_record(s, *sorted.items[written++]);
		write_flush(s, flush_ns);
		if (s->rotation_ms && flush_ns < end_ns &&
		    flush_ns % synth_ns(s->rotation_ms) == 0) {
			end_file(s, flush_ns, path);
			capture_rotate(&s->writer, create_file(), s->writer.origin_ns + flush_ns);
		}
	}
	end_file(s, end_ns, path);
	capture_writer_cleanup(&s->writer);
	vec_free(&s->records);
	free(s);
}

const cJSON *json_of(struct fixture *fx, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	must(fx, "exec opscope %s -f json", fixture_keep(fx, string_vprintf(format, arguments)));
	va_end(arguments);
	return parse(fx, fx->out);
}

const cJSON *synth_report(struct synth *s, double end_ms)
{
	struct fixture *fx = s->fx;

	synth_save(s, end_ms, "opscope.ops");
	return json_of(fx, "report");
}
