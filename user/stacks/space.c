#include "stacks/space.h"

#include <bpf/bpf.h>
#include <sys/uio.h>

#include "arch/epilogue.h"
#include "events.h"
#include "stacks/cfi.h"
#include "stacks/symbols.h"

/* The loader's and some runtimes' entry code has no unwind information, and is never longer. */
#define ENTRY_CODE_BYTES 64

void code_library_cleanup(struct code_library *library)
{
	image_set_cleanup(&library->images);
	kallsyms_cleanup(&library->kallsyms);
	table_clear(&library->kernel_frames);
}

void space_init(struct space *space, struct code_library *library, pid_t pid, uint32_t id)
{
	*space = (struct space){ .library = library, .pid = pid, .id = id };
}

/* Its rules in the kernel are left to age out, as its id is never used again. */
void space_cleanup(struct space *space)
{
	vec_free(&space->mappings);
	table_clear(&space->points);
	table_clear(&space->shortcuts);
	table_clear(&space->stacks);
}

void space_inherit(struct space *space, const struct space *parent, uint64_t time_ns)
{
	vec_append(&space->mappings, parent->mappings.items, parent->mappings.count);
	vec_for_each(mapping, &space->mappings) {
		mapping->mapped_ns = time_ns;
		mapping->offered = false;
	}
}

/* The index of the first mapping that ends after address. */
static size_t index_after(const struct space *space, uint64_t address)
{
	size_t low = 0;

	for (size_t high = space->mappings.count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (space->mappings.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static const struct mapping *find_mapping(const struct space *space, uint64_t address)
{
	size_t index = index_after(space, address);

	if (index == space->mappings.count || space->mappings.items[index].start > address)
		return NULL;
	return &space->mappings.items[index];
}

static void forget_points(struct space *space, uint64_t start, uint64_t end)
{
	size_t count = table_count(&space->points);

	table_for_each(struct code_point, point, &space->points) {
		struct rule_key key = { .pc = *(const uint64_t *)table_key(point),
					.space = space->id };

		if (key.pc < start || key.pc >= end)
			continue;
		if (point->shared)
			bpf_map_delete_elem(space->library->kernel_rules, &key);
		table_remove(&space->points, point);
	}
	if (count != table_count(&space->points)) {
		table_clear(&space->shortcuts);
		table_clear(&space->stacks);
	}
}

static void replace_range(struct space *space, const struct mapping *added)
{
	size_t first = index_after(space, added->start), past = first, count = 0;
	struct mapping pieces[3], *items;

	items = vec_reserve(&space->mappings, space->mappings.count + 2);
	while (past < space->mappings.count && items[past].start < added->end)
		past++;
	if (past > first && items[first].start < added->start) {
		pieces[count] = items[first];
		pieces[count++].end = added->start;
	}
	pieces[count++] = *added;
	if (past > first && items[past - 1].end > added->end) {
		pieces[count] = items[past - 1];
		pieces[count].offset += added->end - pieces[count].start;
		pieces[count++].start = added->end;
	}
	memmove(items + first + count, items + past,
		(space->mappings.count - past) * sizeof(*items));
	memcpy(items + first, pieces, count * sizeof(*items));
	space->mappings.count += count - (past - first);
	if (past > first)
		forget_points(space, added->start, added->end);
}

void space_map(struct space *space, const struct proc_mapping *mapping, uint64_t time_ns)
{
	struct code_library *library = space->library;
	const struct mapping *old = find_mapping(space, mapping->start);
	struct mapping added = {
		.start = mapping->start,
		.end = mapping->end,
		.offset = mapping->offset,
		.mapped_ns = time_ns,
		.image = image_of_mapping(&library->images, space->pid, mapping),
		.is_file = mapping->inode != 0,
	};

	if (added.image && old && old->image == added.image && old->end >= added.end &&
	    old->start - old->offset == added.start - added.offset)
		return;
	added.name = dictionary_add_string(library->dictionary, added.image ? added.image->name
								: added.is_file
									? lbasename(mapping->path)
									: "[jit]");
	replace_range(space, &added);
}

struct proc_scan {
	struct space *space;
	uint64_t time_ns;
};

static void map_scanned(void *context, const struct proc_mapping *mapping)
{
	const struct proc_scan *scan = context;

	space_map(scan->space, mapping, scan->time_ns);
}

void space_map_from_proc(struct space *space, uint64_t time_ns)
{
	proc_each_code_mapping(space->pid, map_scanned, &(struct proc_scan){ space, time_ns });
}

static uint32_t add_frame(struct space *space, const char *function, uint32_t module)
{
	struct dictionary *dictionary = space->library->dictionary;
	struct frame frame = { .function = dictionary_add_string(dictionary, function),
			       .module = module };

	return dictionary_add_frame(dictionary, &frame);
}

static size_t read_image(void *image, __u64 address, void *buffer, size_t size_bytes)
{
	return image_read_code(image, address, buffer, size_bytes);
}

static const struct code_point *point_in_image(struct space *space, const struct mapping *mapping,
					       uint64_t address, bool in_call)
{
	struct image *image = mapping->image;
	struct code_point *point = table_get(&image->points, &address, struct code_point);
	struct code_reader reader = { read_image, image, &image->shortcuts };
	scoped(memory) char *name = NULL;
	bool has_cfi;

	if (point->frame)
		return point;
	has_cfi = cfi_find_rule(image, address, &point->rule);
	if (!has_cfi && image->entry && address - image->entry < ENTRY_CODE_BYTES)
		point->rule = (struct unwind_rule){ .flags = RULE_OUTERMOST };
	else if (!has_cfi)
		point->rule = epilogue_infer_rule(&reader, address + in_call);
	name = symbols_name_at(image, address)
		       ?: string_printf("%s+0x%lx", image->name,
					has_cfi ? cfi_function_start(image, address) : address);
	point->frame = add_frame(space, name, mapping->name);
	return point;
}

static size_t read_process(void *context, __u64 address, void *buffer, size_t size_bytes)
{
	const struct space *space = context;
	struct iovec local = { buffer, size_bytes }, remote = { (void *)address, size_bytes };
	ssize_t got = process_vm_readv(space->pid, &local, 1, &remote, 1, 0);

	if (got < 0)
		got = process_vm_readv(proc_live_thread(space->pid), &local, 1, &remote, 1, 0);
	return MAX(got, 0);
}

static struct code_point point_in_memory(struct space *space, const struct mapping *mapping,
					 uint64_t pc, bool in_call)
{
	const char *module = dictionary_string(space->library->dictionary, mapping->name);
	scoped(memory) char *name = string_printf(mapping->is_file ? "[%s]" : "%s", module);
	struct code_reader reader = { read_process, space, &space->shortcuts };

	return (struct code_point){
		.rule = epilogue_infer_rule(&reader, pc + in_call),
		.frame = add_frame(space, name, mapping->name),
	};
}

struct code_point *space_point(struct space *space, uint64_t pc, bool in_call)
{
	struct code_point *point = table_find(&space->points, &pc);
	const struct mapping *mapping;
	uint64_t address;

	if (point)
		return point;
	mapping = find_mapping(space, pc);
	if (!mapping)
		return NULL;
	point = table_get(&space->points, &pc, struct code_point);
	if (mapping->image &&
	    image_offset_to_address(mapping->image, pc - mapping->start + mapping->offset,
				    &address))
		*point = *point_in_image(space, mapping, address, in_call);
	else
		*point = point_in_memory(space, mapping, pc, in_call);
	return point;
}

void space_share_rule(struct space *space, uint64_t pc, struct code_point *point)
{
	struct rule_key key = { .pc = pc, .space = space->id };

	if (space->library->kernel_rules >= 0)
		point->shared = !bpf_map_update_elem(space->library->kernel_rules, &key,
						     &point->rule, BPF_ANY);
}
