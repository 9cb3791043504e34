#include "stacks/unwind/pc_lookup.h"

#include "arch/epilogue.h"
#include "arch/references.h"
#include "stacks/elf/cfi.h"
#include "stacks/elf/golang.h"
#include "stacks/elf/source_lines.h"
#include "stacks/elf/symbols.h"

/* The loader's and some runtimes' entry code has no unwind information, and is never longer. */
#define ENTRY_CODE_BYTES 64
#define MAX_SHARED_REACH_BYTES 4096
#define MAX_PROLOGUE_BYTES 256
/* A check takes several system calls, and a stack has dozens of methods. */
#define METHOD_CHECK_INTERVAL_NS (100 * NS_PER_MS)

static size_t read_image(void *image, __u64 address, void *buffer, size_t size_bytes)
{
	return image_read_code(image, address, buffer, size_bytes);
}

/* musl has no unwind information. Its threads run exit(main()) or pthread_exit(start()). */
static bool ends_the_thread(struct image *image, uint64_t return_address)
{
	uint8_t bytes[32];
	uint64_t callee = references_next_callee(
		bytes, image_read_code(image, return_address, bytes, sizeof(bytes)),
		return_address);
	scoped(memory) char *name = callee ? symbols_name_at(image, callee) : NULL;

	return name &&
	       (strcmp(name, "exit") == 0 || strcmp(name + strspn(name, "_"), "pthread_exit") == 0);
}

static bool is_entry_code(const struct image *image, uint64_t address)
{
	return image->entry && address - image->entry < ENTRY_CODE_BYTES;
}

static struct unwind_rule rule_without_table(struct image *image, uint64_t address, bool in_call)
{
	if (is_entry_code(image, address) || (in_call && ends_the_thread(image, address + 1)))
		return (struct unwind_rule){ .flags = RULE_OUTERMOST };
	return epilogue_infer_rule(&(struct code_reader){ read_image, image, &image->shortcuts },
				   address + in_call);
}

/* Sets info's rule, and returns the function's name, which the caller frees. */
static char *find_rule_and_name(struct image *image, uint64_t address, bool in_call,
				struct pc_info *info)
{
	char *go_name = golang_find(image, address, &info->rule);
	struct address_range holds = { address, address + 1 };
	char *name;

	if (go_name && info->rule.flags == RULE_DECODED)
		info->rule = rule_without_table(image, address, in_call);
	if (go_name)
		return go_name;
	if (cfi_find_rule(image, address, &info->rule, in_call ? NULL : &holds)) {
		info->rule_before_bytes = MIN(address - holds.start, MAX_SHARED_REACH_BYTES);
		info->rule_after_bytes = MIN(holds.end - 1 - address, MAX_SHARED_REACH_BYTES);
	} else {
		info->rule = rule_without_table(image, address, in_call);
	}
	name = symbols_name_at(image, address);
	if (name || (is_entry_code(image, address) && info->rule.flags & RULE_OUTERMOST))
		return name ?: xstrdup("_start");
	return string_printf("%s+0x%lx", image->name,
			     info->rule.flags & (RULE_DECODED | RULE_NONE)
				     ? address
				     : cfi_function_range(image, address).start);
}

static void add_source_lines(struct code_library *library, struct image *image, uint64_t address,
			     struct frame frame, struct pc_info *info)
{
	scoped(memory) struct source_places *places = xmalloc(sizeof(*places));
	struct dictionary *dictionary = library->dictionary;

	if (!source_lines_find(image, address, places))
		code_library_add_problem(
			library, "the debug information of %s cannot be read, so it has no lines",
			image->name);
	for (size_t i = places->count; i-- > 0;) {
		frame.file = dictionary_add_string(dictionary, places->items[i].file);
		frame.line = places->items[i].line;
		if (i == places->count - 1) {
			info->frame = dictionary_add_frame(dictionary, &frame);
		} else if (*places->items[i].function) {
			frame.function =
				dictionary_add_string(dictionary, places->items[i].function);
			info->inlined =
				dictionary_add_stack(dictionary, info->inlined,
						     dictionary_add_frame(dictionary, &frame));
		}
	}
}

static const struct pc_info *info_in_image(struct code_library *library,
					   const struct mapping *mapping, uint64_t address,
					   bool in_call)
{
	struct image *image = mapping->image;
	struct pc_info *info = table_get(&image->pcs, &address, struct pc_info);
	const struct interpreter_file *file = interpreters_detect(&library->interpreters, image);
	struct frame frame = { .module = mapping->name, .kind = FRAME_NATIVE };
	scoped(memory) char *name = NULL;

	if (info->frame)
		return info;
	if (image->has_oversized_frames || image->has_oversized_symbols)
		code_library_add_problem(library, "%s has tables over %d MiB, which are left out",
					 image->name, IMAGE_MAX_SECTION_BYTES >> 20);
	name = find_rule_and_name(image, address, in_call, info);
	info->is_eval_loop = file && file->interpreter->is_eval_loop(file, image, address, name);
	info->is_unnamed_kernel = fused_kernels_include(image, name);
	frame.function = dictionary_add_string(library->dictionary, name);
	if (info->is_eval_loop || (file && file->interpreter->is_internal(file, name)))
		frame.kind = FRAME_INTERPRETER;
	info->frame = dictionary_add_frame(library->dictionary, &frame);
	if (frame.kind == FRAME_NATIVE && !(file && file->is_whole_image))
		add_source_lines(library, image, address, frame, info);
	return info;
}

static size_t read_process(void *space, __u64 address, void *buffer, size_t size_bytes)
{
	return proc_read_memory(((const struct space *)space)->pid, address, buffer, size_bytes);
}

static uint32_t frame_in_memory(struct space *space, const struct mapping *mapping, uint64_t pc)
{
	struct dictionary *dictionary = space->library->dictionary;
	const struct perf_map_entry *entry = perf_map_find(&space->perf_map, pc);
	const char *module = dictionary_string(dictionary, mapping->name);
	const char *name = entry ? space->perf_map.text.items + entry->name
				 : jit_objects_name(space, mapping, pc);
	scoped(memory) char *stand_in = string_printf(mapping->is_file ? "[%s]" : "%s", module);

	return dictionary_add_frame(
		dictionary, &(struct frame){ dictionary_add_string(dictionary, name ?: stand_in),
					     mapping->name });
}

static struct pc_info info_in_memory(struct space *space, const struct mapping *mapping,
				     uint64_t pc, bool in_call)
{
	/* HotSpot reuses its code's memory, so one walk's shortcuts would mislead a later one. */
	scoped(table) struct table for_one_walk = {};
	struct table *shortcuts =
		space->machine.hotspot_fields ? &for_one_walk : &space->cache.shortcuts;

	space->has_jit = true;
	space->has_new_jit_names |= perf_map_update(&space->perf_map, space->pid);
	return (struct pc_info){
		.rule = epilogue_infer_rule(&(struct code_reader){ read_process, space, shortcuts },
					    pc + in_call),
		.frame = frame_in_memory(space, mapping, pc),
		.is_jit = true,
	};
}

/*
 * Runtimes that write perf maps mostly keep frame pointers, and their code has exits that mislead
 * the search for an epilogue. Generated code shows by its prologue whether it does.
 */
static bool keeps_frame_pointer(struct space *space, const struct pc_info *info, uint64_t pc,
				bool in_call)
{
	const struct perf_map_entry *entry;
	uint8_t bytes[MAX_PROLOGUE_BYTES];

	space->has_new_jit_names |= perf_map_update(&space->perf_map, space->pid);
	if (!space->perf_map.is_open || space_has_interpreter(space))
		return false;
	if (!info->is_jit)
		return in_call || info->rule.flags & RULE_NONE;
	entry = perf_map_find(&space->perf_map, pc);
	return entry && (in_call || !machine_is_frameless(&info->rule)) &&
	       references_set_up_frame(bytes, read_process(space, entry->start, bytes,
							   MIN(pc - entry->start, sizeof(bytes))));
}

static struct pc_info *find_info(struct space *space, uint64_t pc, bool in_call)
{
	struct pc_info *info = table_find(&space->cache.pcs, &pc);
	const struct mapping *mapping = info ? NULL : space_mapping_at(space, pc);
	uint64_t address;

	if (!mapping)
		return info;
	info = table_get(&space->cache.pcs, &pc, struct pc_info);
	if (mapping->image &&
	    image_offset_to_address(mapping->image, pc - mapping->start + mapping->offset,
				    &address))
		*info = *info_in_image(space->library, mapping, address, in_call);
	else
		*info = info_in_memory(space, mapping, pc, in_call);
	if (info->rule.flags & (RULE_NONE | RULE_DECODED) &&
	    !virtual_machine_mend_rule(space, mapping, pc, in_call, info) &&
	    keeps_frame_pointer(space, info, pc, in_call))
		info->rule = machine_frame_pointer_rule();
	return info;
}

struct pc_info *pc_lookup(struct space *space, uint64_t pc, bool in_call, uint64_t time_ns)
{
	struct pc_info *info = find_info(space, pc, in_call);

	if (!info || !info->compile_id || time_ns < info->checked_ns + METHOD_CHECK_INTERVAL_NS)
		return info;
	if (virtual_machine_has_replaced(space, pc, info)) {
		pc_cache_forget(&space->cache, info);
		info = find_info(space, pc, in_call);
		info->replaced_ns = now_ns();
	}
	info->checked_ns = now_ns();
	return info;
}

void pc_lookup_refresh_jit(struct space *space)
{
	if (!space->has_jit ||
	    !(perf_map_update(&space->perf_map, space->pid) || space->has_new_jit_names))
		return;
	space->has_new_jit_names = false;
	table_for_each(struct pc_info, info, &space->cache.pcs) {
		uint64_t pc = *(const uint64_t *)table_key(info);

		if (info->is_jit &&
		    info->frame != frame_in_memory(space, space_mapping_at(space, pc), pc))
			pc_cache_forget(&space->cache, info);
	}
}
