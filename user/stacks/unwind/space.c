#include "stacks/unwind/space.h"

void space_init(struct space *space, struct code_library *library, pid_t pid, uint32_t id)
{
	*space = (struct space){
		.library = library, .pid = pid, .id = id, .cache = { library, id }
	};
}

static void attach_interpreter(struct space *space)
{
	if (space->id && space_has_interpreter(space) &&
	    !interpreters_attach(&space->library->interpreters, space->interpreter, space->id))
		code_library_add_problem(
			space->library, "%s frames are kept for %d processes at once",
			space->interpreter.file->interpreter->name, MAX_ARMED_PROCESSES);
}

void space_set_id(struct space *space, uint32_t id)
{
	space->id = space->cache.space = id;
	attach_interpreter(space);
}

void space_cleanup(struct space *space)
{
	interpreters_detach(&space->library->interpreters, space->interpreter, space->id);
	vec_for_each(mapping, &space->mappings)
		image_release(mapping->image);
	vec_free(&space->mappings);
	pc_cache_cleanup(&space->cache);
	perf_map_cleanup(&space->perf_map);
	jit_objects_cleanup(&space->jit_objects);
}

void space_inherit(struct space *space, const struct space *parent, uint64_t time_ns)
{
	vec_append(&space->mappings, parent->mappings.items, parent->mappings.count);
	vec_for_each(mapping, &space->mappings) {
		mapping->mapped_ns = time_ns;
		mapping->offered = false;
		image_retain(mapping->image);
	}
	space->machine = parent->machine;
	space->interpreter = parent->interpreter;
	attach_interpreter(space);
}

const struct mapping *space_mapping_at(const struct space *space, uint64_t address)
{
	size_t index = vec_count_until(&space->mappings, end, address);

	if (index == space->mappings.count || space->mappings.items[index].start > address)
		return NULL;
	return &space->mappings.items[index];
}

static void replace_range(struct space *space, const struct mapping *added)
{
	size_t first = vec_count_until(&space->mappings, end, added->start), past = first,
	       count = 0;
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
	for (size_t i = 0; i < count; i++)
		image_retain(pieces[i].image);
	for (size_t i = first; i < past; i++)
		image_release(items[i].image);
	memmove(items + first + count, items + past,
		(space->mappings.count - past) * sizeof(*items));
	memcpy(items + first, pieces, count * sizeof(*items));
	space->mappings.count += count - (past - first);
	if (past > first)
		pc_cache_forget_range(&space->cache, added->start, added->end);
}

uint64_t space_code_bytes(const struct space *space)
{
	uint64_t bytes = 0;

	vec_for_each(mapping, &space->mappings)
		bytes += mapping->image ? mapping->end - mapping->start : 0;
	return bytes;
}

bool space_maps(const struct space *space, const struct image *image)
{
	vec_for_each(mapping, &space->mappings) {
		if (mapping->image == image)
			return true;
	}
	return false;
}

bool space_unmap(struct space *space, uint64_t start, uint64_t end)
{
	size_t index = vec_count_until(&space->mappings, end, start), count = space->mappings.count;

	while (index < space->mappings.count && space->mappings.items[index].end <= end) {
		struct mapping gone = space->mappings.items[index];

		/* Another thread may have mapped the file there again before the munmap's event. */
		if (!gone.image || gone.start < start ||
		    image_is_still_mapped(gone.image, space->pid, gone.start, gone.end)) {
			index++;
			continue;
		}
		vec_remove(&space->mappings, index, 1);
		pc_cache_forget_range(&space->cache, gone.start, gone.end);
		image_release(gone.image);
	}
	return space->mappings.count < count;
}

static void note_interpreter(struct space *space, const struct mapping *mapping)
{
	const struct interpreter_file *file =
		interpreters_detect(&space->library->interpreters, mapping->image);

	if (!file)
		return;
	if (file->problem) {
		code_library_add_problem(space->library, "%s", file->problem);
		return;
	}
	vec_for_each(segment, &mapping->image->segments) {
		if (!(segment->p_flags & PF_X) ||
		    mapping->offset != (segment->p_offset & -(uint64_t)getpagesize()))
			continue;
		space->interpreter.file = file;
		space->interpreter.load_bias =
			mapping->start + (segment->p_offset - mapping->offset) - segment->p_vaddr;
		attach_interpreter(space);
	}
}

void space_map(struct space *space, const struct proc_mapping *mapping, uint64_t time_ns)
{
	struct code_library *library = space->library;
	const struct mapping *old = space_mapping_at(space, mapping->start);
	struct mapping added = {
		.start = mapping->start,
		.end = mapping->end,
		.offset = mapping->offset,
		.mapped_ns = time_ns,
		.image = image_of_mapping(&library->images, space->pid, mapping),
		.is_file = mapping->inode != 0,
	};
	const char *name = "[jit]";

	if (added.image && old && old->image == added.image && old->end >= added.end &&
	    old->start - old->offset == added.start - added.offset)
		return;
	if (added.image)
		name = added.image->name;
	else if (added.is_file)
		name = lbasename(mapping->path);
	added.name = dictionary_add_string(library->dictionary, name);
	replace_range(space, &added);
	if (!added.image)
		return;
	note_interpreter(space, &added);
	virtual_machine_note(&space->machine, &added);
}

void space_map_from_proc(struct space *space, uint64_t time_ns)
{
	proc_for_each_code_mapping(mapping, space->pid)
		space_map(space, mapping, time_ns);
}

uint64_t space_load_bias(const struct mapping *mapping)
{
	vec_for_each(code, &mapping->image->segments) {
		if (code->p_flags & PF_X &&
		    code->p_offset < mapping->offset + (mapping->end - mapping->start) &&
		    mapping->offset < code->p_offset + code->p_filesz)
			return mapping->start - mapping->offset + code->p_offset - code->p_vaddr;
	}
	return mapping->start - mapping->offset;
}

bool space_read_constant(const struct space *space, uint64_t address, void *buffer,
			 size_t size_bytes)
{
	vec_for_each(mapping, &space->mappings) {
		uint64_t offset = mapping->image
					  ? image_data_offset(mapping->image,
							      address - space_load_bias(mapping))
					  : 0;

		if (offset)
			return pread(mapping->image->fd, buffer, size_bytes, (off_t)offset) > 0;
	}
	return false;
}
