/* Lays out a small interpreter in a mapping of our own, damages it, and takes its census. */
#include <sys/mman.h>

#include "fuzz/targets.h"
#include "objects/census.h"
#include "objects/threads.h"
#include "objects/torch_modules.h"

#define HEAP_ADDRESS (3ULL << 44)
#define HEAP_WORDS 1280
#define OBJECT_WORDS 12
#define TYPE_WORDS 38
#define TEXT_WORDS 3
#define CHANGE_BYTES 5

/* Each type after the first six has one instance, which points to the one before it. */
static const char *const type_names[] = {
	"type",
	"str",
	"dict",
	"module",
	"list",
	"Net",
	"tuple",
	"set",
	"int",
	"code",
	"cell",
	"frame",
	"generator",
	"bytearray",
	"array.array",
	"other",
	"numpy.ndarray",
	"collections.deque",
	"torch._C.TensorBase",
};

enum {
	TYPE,
	STRING,
	DICT,
	MODULE,
	LIST,
	MODEL,
	FIRST_OTHER
};

struct heap {
	uint64_t *next;
	uint64_t types[ARRAY_SIZE(type_names)];
	bool has_old_dicts;
};

static uint64_t *take(struct heap *heap, size_t words)
{
	return (heap->next += words) - words;
}

static uint64_t *add_object(struct heap *heap, size_t type, size_t words)
{
	uint64_t *object = take(heap, words);

	object[0] = 1;
	object[1] = heap->types[type];
	return object;
}

/* Each has its name in fields that the census does not read. */
static void add_types(struct heap *heap)
{
	heap->types[TYPE] = (uint64_t)heap->next;
	for (size_t i = 0; i < ARRAY_SIZE(type_names); i++) {
		uint64_t *type = add_object(heap, TYPE, TYPE_WORDS);

		heap->types[i] = (uint64_t)type;
		type[3] = (uint64_t)strncpy((char *)&type[8], type_names[i], TEXT_WORDS * 8UL);
		type[4] = OBJECT_WORDS * 8UL;
		type[21] = 1 << 14 | (i == TYPE ? 1ULL << 31 : 0);
		type[36] = i == MODEL ? 16 : 0;
	}
}

static uint64_t add_string(struct heap *heap, const char *text)
{
	uint64_t *string = add_object(heap, STRING, 8);

	string[2] = strlen(text);
	string[4] = 1 << 2 | 1 << 6;
	memcpy(&string[6], text, strlen(text) + 1);
	return (uint64_t)string;
}

/* Of two entries, in a table of eight. */
static uint64_t add_dict(struct heap *heap, const char *const keys[2], const uint64_t values[2])
{
	uint64_t *dict = add_object(heap, DICT, 6), *table = take(heap, 12);
	uint64_t *entries = table + (heap->has_old_dicts ? 6 : 5);

	dict[4] = (uint64_t)table;
	table[0] = 1;
	table[1] = heap->has_old_dicts ? 8 : 3 | 3 << 8;
	table[heap->has_old_dicts ? 4 : 3] = 2;
	for (size_t i = 0; i < 2; i++) {
		entries[3 * i + 1] = add_string(heap, keys[i]);
		entries[3 * i + 2] = values[i];
	}
	return (uint64_t)dict;
}

static uint64_t add_list_of_others(struct heap *heap)
{
	size_t count = ARRAY_SIZE(type_names) - FIRST_OTHER;
	uint64_t *list = add_object(heap, LIST, 5), *items = take(heap, count);

	list[2] = count;
	list[3] = (uint64_t)items;
	list[4] = 1 << 20;
	for (size_t i = 0; i < count; i++) {
		uint64_t *object = add_object(heap, FIRST_OTHER + i, OBJECT_WORDS);

		object[2] = object[4] = 2;
		object[3] = object[5] = i ? items[i - 1] : (uint64_t)list;
		items[i] = (uint64_t)object;
	}
	return (uint64_t)list;
}

/* A model with one layer, which is a circle. Its attributes are in its third word. */
static uint64_t add_model(struct heap *heap)
{
	uint64_t *model = add_object(heap, MODEL, 3);
	uint64_t items =
		add_dict(heap, (const char *[]){ "0", "1" },
			 (uint64_t[]){ (uint64_t)model,
				       (uint64_t)add_object(heap, ARRAY_SIZE(type_names) - 1, 4) });

	model[2] = add_dict(heap, (const char *[]){ "_parameters", "_modules" },
			    (uint64_t[]){ items, items });
	return (uint64_t)model;
}

static void read_model(const struct cpython *python, uint64_t address)
{
	scoped(object_reader) struct object_reader reader;
	scoped(torch_modules) torch_module_vec modules = {};
	scoped(thread_names) thread_name_vec names = thread_names_read(getpid(), python, 0);

	object_reader_open(&reader, getpid(), python, 0);
	modules = torch_modules_read(&reader, &(struct recipe_offsets){ { 56 } }, address);
	vec_for_each(thread, &names)
		assert(thread->name);
	vec_for_each(module, &modules)
		assert(module == modules.items ||
		       module->parent < (size_t)(module - modules.items));
}

/* Returns the model. The first word points to the newest interpreter's state, which begins with
 * sys.modules. */
static uint64_t lay_out(uint64_t *words, uint32_t minor_version)
{
	struct heap heap = { words + 4, .has_old_dicts = minor_version <= 10 };
	uint64_t *module, model;

	add_types(&heap);
	module = add_object(&heap, MODULE, 3);
	module[2] = add_dict(&heap, (const char *[]){ "kept", "text" },
			     (uint64_t[]){ add_list_of_others(&heap), add_string(&heap, "text") });
	words[0] = (uint64_t)&words[1];
	words[1] = add_dict(&heap, (const char *[]){ "sys", "builtins" },
			    (uint64_t[]){ (uint64_t)module, (uint64_t)module });
	model = add_model(&heap);
	assert(heap.next <= words + HEAP_WORDS);
	return model;
}

/* A change names a word, and makes it a pointer, a number, a high bit or a negative number. */
static void damage(uint64_t *words, const uint8_t *change)
{
	uint64_t value = change[3] | change[4] << 8;
	const uint64_t choices[] = { (uint64_t)&words[value % HEAP_WORDS], value,
				     1ULL << value % 64, -value };

	words[(change[0] | change[1] << 8) % HEAP_WORDS] = choices[change[2] % ARRAY_SIZE(choices)];
}

size_t fuzz_objects(const uint8_t *bytes, size_t size_bytes)
{
	uint64_t *words =
		mmap((void *)HEAP_ADDRESS, HEAP_WORDS * sizeof(*words), PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE | MAP_FIXED_NOREPLACE, -1, 0);
	const struct cpython python = {
		{ &cpython_interpreter },
		{ HEAP_ADDRESS + 8, size_bytes ? 9 + *bytes % 7 : 9, .next_interpreter = 16,
		  .first_thread = 8, .ascii_data = 48, .frame = { .previous = 24, .code = 32 } },
	};
	struct census_request request = { getpid(), &python, .max_cpu_ns = 10 * NS_PER_MS };
	scoped(census) struct census census = {};
	uint64_t model;
	bool is_sound;

	assert(words != MAP_FAILED);
	model = lay_out(words, python.layout.minor_version);
	for (size_t at = 1; at + CHANGE_BYTES <= size_bytes; at += CHANGE_BYTES)
		damage(words, bytes + at);
	is_sound = census_take(&census, &request);
	read_model(&python, model);
	munmap(words, HEAP_WORDS * sizeof(*words));
	vec_for_each(name, &census.names)
		assert(!name->parent || starts_with(name->path, name->parent));
	return is_sound ? census.names.count : 0;
}
