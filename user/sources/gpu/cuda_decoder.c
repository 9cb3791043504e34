#include "sources/gpu/cuda_decoder.h"

#include <glob.h>

#include "base/proc.h"
#include "sources/gpu/cuda_calls.h"
#include "sources/gpu/device.h"
#include "stacks/elf/demangle.h"

#define NCCL_IN_PROGRESS 7
#define STUB_PREFIX "__device_stub_"
#define STUB_DEPTH 4
#define HANDLE_SUFFIX "E8__handle"
#define LOCATION_DEVICE 1 /* a CUmemLocationType */

enum layout_attribute {
	LAYOUT_ROWS = 2,
	LAYOUT_COLUMNS = 3,
	LAYOUT_BATCH_COUNT = 5,
};

struct matrix_layout {
	uint64_t rows, columns, batch;
};

struct cuda_call {
	struct cuda_decoder *decoder;
	struct source *source;
	struct call_totals *totals;
	struct process *process;
	const struct cuda_event *event;
	const struct cuda_entry *entry;
	call_tally tally;
};

#define VALUE(call, field) cuda_value(&(call)->event->arguments, (call)->entry->field)

static uint32_t name_from_symbol(const struct cuda_call *call, const char *symbol)
{
	scoped(memory) char *name = demangle(symbol);

	return source_string(call->source, name);
}

/* The runtime knows a kernel by its stub, a function of the host's that has the kernel's name. */
static uint32_t name_of_stub(const struct cuda_call *call, uint64_t address)
{
	const struct mapping *mapping = space_mapping_at(&call->process->space, address);
	scoped(memory) char *name = NULL;

	if (mapping && mapping->image &&
	    image_offset_to_address(mapping->image, address - mapping->start + mapping->offset,
				    &address))
		name = symbols_name_at(mapping->image, address);
	return name ? source_string(call->source, name) : 0;
}

static uint32_t name_of_caller(const struct cuda_call *call)
{
	const struct dictionary *dictionary = source_dictionary(call->source);
	uint32_t stack = call_totals_stack(call->totals, &call->event->call);

	for (int i = 0; i < STUB_DEPTH && stack;
	     i++, stack = dictionary_caller(dictionary, stack)) {
		const char *function =
			dictionary_string(dictionary, dictionary_top(dictionary, stack)->function);

		if (starts_with(function, STUB_PREFIX))
			return name_from_symbol(call, function + strlen(STUB_PREFIX));
	}
	return 0;
}

static uint32_t set_name(const struct cuda_call *call, uint64_t handle, uint32_t name)
{
	if (handle && name)
		*table_get(&call->decoder->kernels, &handle, uint32_t) = name;
	return name;
}

/* The variable's name is _ZZ, perhaps L, the length of the stub's name, and that name. */
static void read_handle(const struct cuda_call *call, const struct symbol *variable, uint64_t bias)
{
	const char *suffix = strrchr(variable->name, 'E');
	scoped(memory) char *symbol = NULL;
	uint64_t handle = 0;
	size_t length;
	char *stub;

	if (!starts_with(variable->name, "_ZZ") || !suffix || strcmp(suffix, HANDLE_SUFFIX) != 0)
		return;
	length = strtoul(variable->name + strspn(variable->name, "_ZL"), &stub, 10);
	if (length <= strlen(STUB_PREFIX) || !starts_with(stub, STUB_PREFIX) ||
	    proc_read_memory(call->process->pid, bias + variable->address, &handle,
			     sizeof(handle)) != sizeof(handle) ||
	    !handle || table_find(&call->decoder->kernels, &handle))
		return;
	symbol = xstrndup(stub + strlen(STUB_PREFIX), length - strlen(STUB_PREFIX));
	set_name(call, handle, name_from_symbol(call, symbol));
}

/*
 * From CUDA 13, a stub looks its kernel up once, and keeps the handle in a static variable. Those
 * give the names that were looked up before the probes came, though most stubs are inlined.
 */
static void read_handles(const struct cuda_call *call)
{
	call->decoder->has_read_handles = true;
	vec_for_each(mapping, &call->process->space.mappings) {
		const struct image *named =
			mapping->image ? mapping->image->debug ?: mapping->image : NULL;

		if (!named || !mapping->image->sections[SECTION_CUDA_KERNELS].size_bytes)
			continue;
		symbols_for_each_with_variables(variable, named)
			read_handle(call, variable, space_load_bias(mapping));
	}
}

static uint32_t name_of_kernel(const struct cuda_call *call, uint64_t handle)
{
	const uint32_t *known = table_find(&call->decoder->kernels, &handle);
	uint32_t name = known ? *known : name_of_stub(call, handle) ?: name_of_caller(call);

	if (!name && !call->decoder->has_read_handles) {
		read_handles(call);
		known = table_find(&call->decoder->kernels, &handle);
	}
	return known ? *known : set_name(call, handle, name);
}

static uint64_t size_of(const struct cuda_call *call)
{
	return VALUE(call, size) * (call->entry->factor ? VALUE(call, factor) : 1) *
	       (call->entry->unit_bytes ?: 1);
}

static uint64_t stream_of(const struct cuda_call *call)
{
	return cuda_stream_key(VALUE(call, stream), call->event->call.head.tid);
}

static void describe_launch(struct cuda_call *call)
{
	call->tally.kind = CALLS_LAUNCH;
	call->tally.name = 0;
	call->tally.subject = !call->entry->subject ? source_string(call->source, "[graph]")
						    : name_of_kernel(call, VALUE(call, subject));
	call->tally.subject = call->tally.subject ?: source_string(call->source, FRAME_UNKNOWN);
}

static void describe_copy(struct cuda_call *call)
{
	call->tally.kind = CALLS_COPY;
	call->tally.subject =
		source_string(call->source, cuda_direction(call->entry, &call->event->arguments));
	call->tally.bytes = size_of(call);
	call->tally.unsized = !call->entry->size;
	call->tally.variant = call->tally.bytes ? 64 - __builtin_clzl(call->tally.bytes) : 0;
}

static void describe_product(struct cuda_call *call, uint64_t m, uint64_t n, uint64_t k,
			     uint64_t batch)
{
	scoped(memory) char *shape = string_printf(
		batch == 1 ? "m=%lu n=%lu k=%lu" : "m=%lu n=%lu k=%lu batch=%lu", m, n, k, batch);

	call->tally.subject = source_string(call->source, shape);
	call->tally.flops = 2 * m * n * k * batch;
}

/* The result is m by n, and the first operand has m times k elements whichever way it is turned. */
static void describe_matmul(struct cuda_call *call)
{
	const struct matrix_layout *first =
		table_find(&call->decoder->layouts, &(uint64_t){ VALUE(call, subject) });
	const struct matrix_layout *result =
		table_find(&call->decoder->layouts, &(uint64_t){ VALUE(call, size) });

	if (first && result && result->rows)
		describe_product(call, result->rows, result->columns,
				 first->rows * first->columns / result->rows, result->batch);
	else
		call->tally.unsized = true;
}

static void set_layout(const struct cuda_call *call)
{
	uint64_t address = VALUE(call, subject);
	struct matrix_layout *layout = table_find(&call->decoder->layouts, &address);

	if (call->entry->role == ROLE_LAYOUT)
		*table_get(&call->decoder->layouts, &address, struct matrix_layout) =
			(struct matrix_layout){ VALUE(call, size), VALUE(call, factor), 1 };
	else if (layout && call->entry->role == ROLE_FORGET_LAYOUT)
		table_remove(&call->decoder->layouts, layout);
	else if (layout && (uint32_t)VALUE(call, kind) == LAYOUT_BATCH_COUNT)
		layout->batch = (uint32_t)VALUE(call, size);
	else if (layout && (uint32_t)VALUE(call, kind) == LAYOUT_ROWS)
		layout->rows = VALUE(call, size);
	else if (layout && (uint32_t)VALUE(call, kind) == LAYOUT_COLUMNS)
		layout->columns = VALUE(call, size);
}

static bool host_has_one_gpu(void)
{
	glob_t found = {};
	bool has_one =
		glob("/proc/driver/nvidia/gpus/*", 0, NULL, &found) == 0 && found.gl_pathc == 1;

	globfree(&found);
	return has_one;
}

/* No call says which context a block is in, so all of them are taken to be in this one. */
static void end_context(const struct cuda_call *call)
{
	if (call->entry->role == ROLE_DESTROY_CONTEXT || !host_has_one_gpu())
		device_caveat(call->source, CAVEAT_CONTEXT_ENDED);
	device_free(call->source, &call->event->call,
		    (struct device_handle){ SCOPE_CUDA, SCOPE_CUDA });
}

static void move_memory(struct cuda_call *call)
{
	const struct call_event *event = &call->event->call;
	struct physical_call physical = { &call->decoder->physical, call->source, event };
	struct device_handle handle = { SCOPE_CUDA, VALUE(call, subject) };
	struct device_block block = { POOL_DEVICE, size_of(call),
				      call_totals_stack(call->totals, event) };
	enum cuda_role role = call->entry->role;

	call->tally.kind = CALLS_MEMORY;
	call->tally.bytes = block.size_bytes;
	if (call->tally.errors || (call->entry->subject && !handle.handle))
		return;
	if (role == ROLE_PIN ||
	    (role == ROLE_CREATE && (uint32_t)VALUE(call, kind) != LOCATION_DEVICE))
		block.pool = POOL_PINNED;
	if (role == ROLE_ALLOCATE || role == ROLE_PIN)
		device_allocate(call->source, event, handle, block);
	else if (role == ROLE_FREE)
		device_free(call->source, event, handle);
	else if (role == ROLE_CREATE)
		cuda_physical_create(physical, handle.handle, block);
	else if (role == ROLE_RELEASE)
		cuda_physical_release(physical, handle.handle);
	else if (role == ROLE_MAP)
		cuda_physical_map(physical, handle.handle, VALUE(call, address), block.size_bytes);
	else if (role == ROLE_UNMAP)
		cuda_physical_unmap(physical, VALUE(call, address), block.size_bytes);
	else if (role == ROLE_RETAIN)
		cuda_physical_retain(physical, handle.handle, VALUE(call, address));
	else
		end_context(call);
}

/* Returns false for a call that only tells of later ones. */
static bool describe(struct cuda_call *call)
{
	const __u64 *in = call->event->arguments.in;

	switch (call->entry->role) {
	case ROLE_LAUNCH:
		describe_launch(call);
		return true;
	case ROLE_COPY:
		describe_copy(call);
		return true;
	case ROLE_SYNC:
		call->tally.kind = CALLS_SYNC;
		return true;
	case ROLE_ALLOCATE ... ROLE_RETAIN:
		move_memory(call);
		return true;
	case ROLE_GEMM:
		call->tally.kind = CALLS_BLAS;
		describe_product(call, (uint32_t)in[3], (uint32_t)in[4], (uint32_t)in[5],
				 call->entry->factor ? (uint32_t)VALUE(call, factor) : 1);
		return true;
	case ROLE_GEMV:
		call->tally.kind = CALLS_BLAS;
		describe_product(call, (uint32_t)in[2], 1, (uint32_t)in[3], 1);
		return true;
	case ROLE_MATMUL:
		call->tally.kind = CALLS_BLAS;
		describe_matmul(call);
		return true;
	case ROLE_COLLECTIVE:
		call->tally.kind = CALLS_COLLECTIVE;
		call->tally.bytes = VALUE(call, size) * nccl_type_bytes(VALUE(call, factor));
		call->tally.unsized = !nccl_type_bytes(VALUE(call, factor));
		return true;
	default:
		return false;
	}
}

/* The kernel cannot read a name that nothing has touched yet, but its file has it. */
static uint32_t name_given(const struct cuda_call *call)
{
	char name[CUDA_NAME_BYTES] = "";

	if (call->event->call.head.size_bytes > sizeof(*call->event))
		return name_from_symbol(call, call->event->name);
	space_read_constant(&call->process->space, VALUE(call, size), name, sizeof(name) - 1);
	return name_from_symbol(call, name);
}

static void learn(const struct cuda_call *call)
{
	const struct cuda_event *event = call->event;
	struct cuda_capture *capture = &call->decoder->capture;
	enum cuda_role role = call->entry->role;

	/* __cudaRegisterFunction returns nothing, so its result is no error. */
	if (role == ROLE_NAME && (!event->call.result || call->entry->subject != OUT))
		set_name(call, VALUE(call, subject), name_given(call));
	else if (role == ROLE_END_CAPTURE)
		cuda_capture_end(capture, stream_of(call));
	if (event->call.result)
		return;
	if (role == ROLE_ALIAS)
		set_name(call, VALUE(call, subject), name_of_kernel(call, VALUE(call, size)));
	else if (role == ROLE_BEGIN_CAPTURE)
		cuda_capture_begin(capture, stream_of(call));
	else if (role == ROLE_RECORD_EVENT)
		cuda_capture_record(capture, VALUE(call, subject), stream_of(call));
	else if (role == ROLE_WAIT_EVENT)
		cuda_capture_wait(capture, VALUE(call, subject), stream_of(call));
	else if (role == ROLE_LAYOUT || role == ROLE_LAYOUT_ATTRIBUTE || role == ROLE_FORGET_LAYOUT)
		set_layout(call);
}

/* cuBLAS keeps its stream in its handle, so its calls go by the launches that they have made. */
static bool is_captured(const struct cuda_call *call)
{
	const struct call_event *event = &call->event->call;
	const uint64_t *captured_ns = table_find(&call->decoder->captured_ns, &event->head.tid);

	if (call->tally.kind == CALLS_BLAS)
		return captured_ns && *captured_ns >= event->start_ns;
	return call->entry->stream && cuda_capture_has(&call->decoder->capture, stream_of(call));
}

/* A non-blocking communicator answers a good call with ncclInProgress. */
static bool has_failed(const struct cuda_call *call)
{
	return call->event->call.result && !(call->entry->role == ROLE_COLLECTIVE &&
					     call->event->call.result == NCCL_IN_PROGRESS);
}

void cuda_decoder_add(struct cuda_decoder *decoder, struct source *source,
		      struct call_totals *totals, struct process *process,
		      const struct cuda_event *event)
{
	struct cuda_call call = { decoder, source, totals,
				  process, event,  cuda_entry_at(event->entry) };
	call_tally *tally = &call.tally;

	*tally = (call_tally){ .name = source_string(source, call.entry->name),
			       .errors = has_failed(&call) };
	if (!describe(&call)) {
		learn(&call);
		return;
	}
	call_totals_write_span(source, &event->call, tally->kind, tally->name ?: tally->subject);
	/* What a graph captures runs only when the graph does. */
	if (is_captured(&call)) {
		if (tally->kind != CALLS_LAUNCH)
			return;
		tally->variant = true;
		*table_get(&decoder->captured_ns, &event->call.head.tid, uint64_t) =
			event->call.start_ns;
	}
	call_totals_add(totals, &event->call, *tally);
}

void cuda_decoder_cleanup(struct cuda_decoder *decoder)
{
	table_clear(&decoder->kernels);
	table_clear(&decoder->layouts);
	table_clear(&decoder->captured_ns);
	cuda_capture_cleanup(&decoder->capture);
	cuda_physical_cleanup(&decoder->physical);
	decoder->has_read_handles = false;
}
