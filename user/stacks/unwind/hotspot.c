#include "stacks/unwind/hotspot.h"

#include "base/proc.h"

#define MAX_HOTSPOT_FIELDS 4096
#define MAX_INTERPRETER_BYTES (16 << 20)
#define FREE_SEGMENT 0xff
#define MAX_HOPS 512 /* each is a read of the process, whose map may be forged */

/* A row of the table in which HotSpot describes its own classes to debuggers. */
struct hotspot_field {
	uint64_t class_name, name, type_name; /* the addresses of C strings */
	uint64_t is_static;
	uint64_t offset;  /* of a member */
	uint64_t address; /* of a static one */
};

typedef vec(struct hotspot_field) hotspot_field_vec;

static uint64_t read_word(pid_t pid, uint64_t address)
{
	uint64_t word = 0;

	proc_read_memory(pid, address, &word, sizeof(word));
	return word;
}

static bool is_text(pid_t pid, uint64_t address, const char *text)
{
	char found[32] = "";

	proc_read_memory(pid, address, found, sizeof(found) - 1);
	return strcmp(found, text) == 0;
}

static struct hotspot_field find_field(pid_t pid, const hotspot_field_vec *fields,
				       const char *class_name, const char *name)
{
	vec_for_each(field, fields) {
		if (!field->class_name)
			break;
		if (is_text(pid, field->name, name) && is_text(pid, field->class_name, class_name))
			return *field;
	}
	return (struct hotspot_field){};
}

/* The interpreter is generated at the start, into one buffer. */
static struct address_range find_interpreter(pid_t pid, const hotspot_field_vec *fields)
{
	uint64_t queue, start, size_bytes;

	queue = read_word(pid, find_field(pid, fields, "AbstractInterpreter", "_code").address);
	start = read_word(pid, queue + find_field(pid, fields, "StubQueue", "_stub_buffer").offset);
	size_bytes = (uint32_t)read_word(
		pid, queue + find_field(pid, fields, "StubQueue", "_buffer_limit").offset);
	return queue && size_bytes <= MAX_INTERPRETER_BYTES
		       ? (struct address_range){ start, start + size_bytes }
		       : (struct address_range){};
}

/* CodeCache::_heaps is an array of pointers, whose length is its first member. */
static void find_heaps(struct hotspot *jvm, pid_t pid, const hotspot_field_vec *fields)
{
	uint64_t array = read_word(pid, find_field(pid, fields, "CodeCache", "_heaps").address);
	uint64_t items = read_word(
		pid, array + find_field(pid, fields, "GrowableArray<int>", "_data").offset);
	uint64_t memory = find_field(pid, fields, "CodeHeap", "_memory").offset;
	uint64_t map = find_field(pid, fields, "CodeHeap", "_segmap").offset;
	uint64_t log2 = find_field(pid, fields, "CodeHeap", "_log2_segment_size").offset;
	uint64_t low = find_field(pid, fields, "VirtualSpace", "_low_boundary").offset;
	uint64_t high = find_field(pid, fields, "VirtualSpace", "_high_boundary").offset;
	uint32_t count = read_word(pid, array);

	for (size_t i = 0; i < MIN(count, HOTSPOT_MAX_HEAPS); i++) {
		uint64_t heap = read_word(pid, items + i * sizeof(heap));

		jvm->heaps[i] = (struct hotspot_heap){ { read_word(pid, heap + memory + low),
							 read_word(pid, heap + memory + high) },
						       read_word(pid, heap + map + low),
						       read_word(pid, heap + log2) % 64 };
	}
}

struct hotspot hotspot_read(pid_t pid, uint64_t table)
{
	scoped(vec) hotspot_field_vec fields = {};
	struct hotspot jvm = {};

	fields.count = proc_read_memory(pid, read_word(pid, table),
					vec_reserve(&fields, MAX_HOTSPOT_FIELDS),
					MAX_HOTSPOT_FIELDS * sizeof(*fields.items)) /
		       sizeof(*fields.items);
	jvm.interpreter = find_interpreter(pid, &fields);
	if (!jvm.interpreter.end)
		return jvm;
	find_heaps(&jvm, pid, &fields);
	/* A block's header ends with this flag, and is padded to a word. */
	jvm.blob_in_block = (find_field(pid, &fields, "HeapBlock::Header", "_used").offset | 7) + 1;
	jvm.name_in_blob = find_field(pid, &fields, "CodeBlob", "_name").offset;
	jvm.frame_size_in_blob = find_field(pid, &fields, "CodeBlob", "_frame_size").offset;
	jvm.compile_id_in_blob = find_field(pid, &fields, "nmethod", "_compile_id").offset;
	return jvm;
}

/* A segment's byte in the map says how far back to look for its block's first, which has 0. */
static uint64_t find_block(const struct hotspot_heap *heap, pid_t pid, uint64_t pc)
{
	uint64_t segment = (pc - heap->reserved.start) >> heap->segment_log2;
	uint8_t back;

	for (int hops = 0; hops < MAX_HOPS; hops++, segment -= back) {
		if (!proc_read_memory(pid, heap->segment_map + segment, &back, 1) ||
		    back == FREE_SEGMENT)
			break;
		if (!back)
			return heap->reserved.start + (segment << heap->segment_log2);
	}
	return 0;
}

struct hotspot_blob hotspot_blob_at(const struct hotspot *jvm, pid_t pid, uint64_t pc)
{
	struct hotspot_blob blob = {};
	uint64_t address = 0;
	char name[32] = "";

	for (size_t i = 0; i < HOTSPOT_MAX_HEAPS; i++) {
		if (pc >= jvm->heaps[i].reserved.start && pc < jvm->heaps[i].reserved.end)
			address = find_block(&jvm->heaps[i], pid, pc);
	}
	if (!address)
		return blob;
	address += jvm->blob_in_block;
	proc_read_memory(pid, read_word(pid, address + jvm->name_in_blob), name, sizeof(name) - 1);
	blob.frame_words = (int32_t)read_word(pid, address + jvm->frame_size_in_blob);
	if (strstr(name, "nmethod"))
		blob.compile_id = read_word(pid, address + jvm->compile_id_in_blob);
	/* A method without a frame links a method handle to its target. */
	blob.only_jumps = (blob.compile_id && !blob.frame_words) ||
			  strcmp(name, "vtable chunks") == 0 ||
			  strcmp(name, "InlineCacheBuffer") == 0;
	return blob;
}
