#include <sys/mman.h>
#include <unistr.h>

#include "base/cgroup.h"
#include "base/text.h"
#include "fuzz/targets.h"
#include "runtimes/torch/torch_work.h"
#include "sources/gpu/drm.h"
#include "sources/memory/glibc_heap.h"
#include "stacks/elf/demangle.h"
#include "stacks/interpreters/python_code.h"

#define SHOWN_COLUMNS 40
#define HEAP_ADDRESS (3ULL << 44)
#define HEAP_BYTES (64 << 10)

extern const struct runtime blas_runtime, ggml_runtime;

static void add_busy(void *total, const char *engine, uint64_t busy_ns, uint64_t measured_ns)
{
	*(size_t *)total += strlen(engine);
}

static size_t as_text(const uint8_t *bytes, size_t size_bytes)
{
	scoped(memory) char *text = xmemdup(bytes, size_bytes, size_bytes + 1);
	scoped(memory) char *name = demangle(text);
	scoped(memory) char *shown = text_printable(name, SHOWN_COLUMNS);
	struct container_id container = cgroup_container_in(text);
	scoped(table) struct table seen = {};
	size_t found = strlen(container.text) + (strcmp(name, text) != 0);

	free(text_command_line(text, size_bytes));
	assert(!u8_check((uint8_t *)shown, strlen(shown)) && !strpbrk(shown, "\033\r\n\a"));
	assert(text_columns(shown) <= SHOWN_COLUMNS && !strpbrk(container.pod, "/*?["));
	for (int time_ns = 1; time_ns <= 2; time_ns++)
		drm_read_engines(&seen, text, time_ns, add_busy, &found);
	return found;
}

static size_t as_perf_map(const uint8_t *bytes, size_t size_bytes)
{
	scoped(perf_map) struct perf_map map = { true, memfd_create("map", 0) };

	if (write(map.fd, bytes, size_bytes) > 0)
		perf_map_update(&map, getpid());
	vec_for_each(entry, &map.entries) {
		const struct perf_map_entry *found = perf_map_find(&map, entry->start);

		assert(!found || map.text.items[found->name]);
	}
	return map.entries.count;
}

static size_t as_python_code(const uint8_t *bytes, size_t size_bytes)
{
	scoped(memory) struct python_code_event *event = xcalloc(1, sizeof(*event) + size_bytes);
	scoped(dictionary) struct dictionary dictionary = {};
	scoped(python_codes) struct python_codes codes = {};

	dictionary_init(&dictionary);
	memcpy(event->data, bytes, size_bytes);
	event->minor_version = 9 + size_bytes % 3;
	for (int part = 0; part < PYTHON_CODE_PARTS; part++)
		event->parts[part] = (struct python_text){ 0, size_bytes / PYTHON_CODE_PARTS,
							   size_bytes % 7, true };
	python_codes_add(&codes, &dictionary, &event->head);
	for (int offset = -1; offset < 100; offset++)
		assert(python_codes_frame(&codes, &dictionary,
					  &(struct script_frame){ .offset_bytes = offset }));
	return dictionary.frames.count > 2;
}

static size_t as_tensors(const uint8_t *bytes, size_t size_bytes)
{
	static const char *const names[] = { "mm",
					     "addmm",
					     "bmm",
					     "baddbmm",
					     "matmul",
					     "linear",
					     "conv2d",
					     "convolution",
					     "convolution_backward",
					     "scaled_dot_product_attention",
					     "add",
					     "sum",
					     "softmax",
					     "layer_norm",
					     "embedding",
					     "cat",
					     "max_pool2d",
					     "copy_" };
	struct torch_inputs inputs = {};
	size_t counted = 0;

	memcpy(&inputs, bytes, MIN(size_bytes, sizeof(inputs)));
	inputs.tensor_count = size_bytes % (TORCH_MAX_TENSORS + 1);
	for (int i = 0; i < TORCH_MAX_TENSORS; i++)
		inputs.tensors[i].word.dimensions %= TENSOR_MAX_DIMENSIONS + 1;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct torch_formula *formula = torch_formula_of(names[i]);
		struct description description = {};

		if (formula && formula->count)
			torch_formula_apply(formula, &inputs, &description);
		counted += description.bytes != 0;
	}
	return counted;
}

/* The words that a probe has read, under a recipe of the first few bytes. */
static size_t as_call(const uint8_t *bytes, size_t size_bytes)
{
	struct {
		struct recipe recipe;
		__u64 words[RECIPE_MAX_WORDS];
	} read = {};
	scoped(runtime_facts) struct runtime_facts facts = {};
	size_t described = 0;

	memcpy(&read, bytes, MIN(size_bytes, sizeof(read)));
	for (size_t i = 0; runtimes[i]; i++) {
		struct call_words call = {
			.next = read.words,
			.end = read.words + MIN(size_bytes / 8, RECIPE_MAX_WORDS),
			.recipe = &read.recipe,
			.detail = runtimes[i] == &ggml_runtime ? &(int){ (int)(size_bytes % 4) }
							       : NULL,
			.space = &(struct space){},
		};
		struct description description = {};

		/* BLAS needs a detail from its own table. */
		if (runtimes[i] != &blas_runtime)
			runtime_describe(runtimes[i], &facts, &call, &description);
		described += description.name || description.shape;
		free(description.name);
		free(description.shape);
		free(description.label);
	}
	return described;
}

/* It is laid where a thread's arena could be, in a mapping of our own. */
static size_t as_heap(const uint8_t *bytes, size_t size_bytes)
{
	uint64_t *heap =
		mmap((void *)HEAP_ADDRESS, HEAP_BYTES, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE | MAP_FIXED_NOREPLACE, -1, 0);
	const uint64_t header[] = { (uint64_t)heap + 48, 0, HEAP_BYTES };
	scoped(residency) struct residency residency = {};
	struct heap_bytes found = {};

	assert(heap != MAP_FAILED);
	memcpy(heap, bytes, MIN(size_bytes, HEAP_BYTES));
	memcpy(heap, header, size_bytes % 4 ? sizeof(header) : 0);
	residency_open(&residency, getpid());
	glibc_heap_walk(&residency, getpid(), (struct walk_limit){ now_ns() + NS_PER_MS }, &found);
	munmap(heap, HEAP_BYTES);
	return found.live_bytes != 0;
}

size_t fuzz_process(const uint8_t *bytes, size_t size_bytes)
{
	static fuzz_target *const readers[] = { as_text,    as_perf_map, as_python_code,
						as_tensors, as_call,	 as_heap };

	return size_bytes ? readers[*bytes % ARRAY_SIZE(readers)](bytes + 1, size_bytes - 1) : 0;
}
