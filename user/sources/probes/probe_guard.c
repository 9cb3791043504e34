#include "sources/probes/probe_guard.h"

#include "probe/code_copying.h"

/* Around a site, these must be as in the file: a hook's jump, and the longest instruction. */
#define BYTES_BEFORE_SITE 1
#define BYTES_FROM_SITE MAX_INSTRUCTION_BYTES

/* Worked out once for each image, when first needed. */
struct copier {
	bool has_read_others;
	bool has_read_itself;
	enum code_copying of_others;
	bool remaps_itself;
};

static enum code_copying copying_of_others(struct source_services *services,
					   const struct image *image)
{
	struct copier *copier = table_get(&services->copiers, &image, struct copier);

	if (!copier->has_read_others)
		copier->of_others = code_copying_of_others(image);
	copier->has_read_others = true;
	return copier->of_others;
}

static bool remaps_itself(struct source_services *services, const struct image *image)
{
	struct copier *copier = table_get(&services->copiers, &image, struct copier);

	if (!copier->has_read_itself)
		copier->remaps_itself = code_copying_remaps_itself(image);
	copier->has_read_itself = true;
	return copier->remaps_itself;
}

/* The kernel gave such a program no loader, so any other code in it is there by its own doing. */
static enum hazard examine_program(struct process *process)
{
	pid_t tid = proc_live_thread(process->pid);
	scoped(memory) char *link = string_printf("/proc/%d/exe", tid);
	char path[PATH_MAX] = "";
	struct stat status;

	if (stat(link, &status) != 0 || readlink(link, path, sizeof(path) - 1) < 0)
		return HAZARD_NONE;
	process->program_inode = status.st_ino;
	if (proc_loader_base(tid) || starts_with(lbasename(path), "ld-"))
		return HAZARD_NONE;
	return HAZARD_OWN_LOADER;
}

bool probe_guard_examine(struct source_services *services, struct process *process)
{
	unsigned int before = process->hazards;

	if (!process->is_examined)
		process->hazards |= examine_program(process);
	process->is_examined = true;
	vec_for_each(mapping, &process->space.mappings) {
		enum code_copying copying = mapping->image && !mapping->offered
						    ? copying_of_others(services, mapping->image)
						    : COPYING_NONE;

		if (copying == COPYING_REMAPS)
			process->hazards |= HAZARD_REMAPPER;
		if (copying == COPYING_TRANSLATES)
			process->hazards |= HAZARD_TRANSLATOR;
	}
	return process->hazards != before;
}

enum caveat_code probe_guard_hazard(const struct source *source, const struct process *process,
				    const struct image *image)
{
	if (process->hazards & HAZARD_TRANSLATOR ||
	    (process->hazards & HAZARD_OWN_LOADER &&
	     image->status.st_ino != process->program_inode))
		return CAVEAT_TRANSLATES_CODE;
	if (process->hazards & HAZARD_REMAPPER &&
	    !config_accepts_risk(source->context->config, source->id))
		return CAVEAT_REMAPS_CODE;
	return CAVEAT_NONE;
}

/* A debugger's breakpoints and ours would each take the other for the program's own code. */
static bool is_being_debugged(pid_t pid)
{
	uint64_t tracer = proc_number("TracerPid:", "/proc/%d/status", pid);
	scoped(memory) char *our_thread = string_printf("/proc/self/task/%lu", tracer);

	return tracer && access(our_thread, F_OK) != 0;
}

static const struct mapping *mapping_of(const struct link_request *request, uint64_t offset)
{
	vec_for_each(mapping, &request->process->space.mappings) {
		if (mapping->image == request->image &&
		    offset - mapping->offset < mapping->end - mapping->start)
			return mapping;
	}
	return NULL;
}

/*
 * The kernel would overwrite a byte of the patch, and then run the file's instruction in its place.
 * Breakpoints are those of other probes, which share a site without harm.
 */
static bool is_patched(const struct link_request *request, uint64_t offset)
{
	const struct mapping *mapping = mapping_of(request, offset);
	uint8_t live[BYTES_BEFORE_SITE + BYTES_FROM_SITE], original[sizeof(live)];

	offset -= BYTES_BEFORE_SITE;
	if (!mapping || offset < mapping->offset ||
	    !image_read(request->image, offset, original, sizeof(original)) ||
	    proc_read_memory(request->process->pid, mapping->start + offset - mapping->offset, live,
			     sizeof(live)) != sizeof(live))
		return false;
	for (size_t i = 0; i < sizeof(live); i++) {
		if (live[i] != original[i] && !memchr(BREAKPOINT, live[i], BREAKPOINT_BYTES))
			return true;
	}
	return false;
}

/* A loaded file's read-only segments can share a page of the file with its code. */
static bool is_part_of_loaded_copy(const struct link_request *request,
				   const struct proc_mapping *data)
{
	const struct image *image = request->image;

	vec_for_each(code, &request->process->space.mappings) {
		uint64_t address;

		if (code->image != image)
			continue;
		address = data->start - space_load_bias(code);
		vec_for_each(segment, &image->segments) {
			if (address + (data->end - data->start) > segment->p_vaddr &&
			    address < segment->p_vaddr + segment->p_memsz)
				return true;
		}
	}
	return false;
}

static bool is_mapped_as_data(const struct link_request *request)
{
	proc_for_each_mapping(mapping, request->process->pid) {
		if (mapping->inode != request->image->status.st_ino ||
		    strcmp(mapping->permissions, "r--p") != 0 ||
		    strcmp(lbasename(mapping->path), request->image->name) != 0 ||
		    is_part_of_loaded_copy(request, mapping))
			continue;
		vec_for_each(point, request->points) {
			if (point->offset - mapping->offset < mapping->end - mapping->start)
				return true;
		}
	}
	return false;
}

enum caveat_code probe_guard_refusal(struct source *source, const struct link_request *request)
{
	const struct process *process = request->process;
	bool accepts_risk = config_accepts_risk(source->context->config, source->id);
	enum caveat_code hazard = probe_guard_hazard(source, process, request->image);

	/* A file that --probe names is probed before it is mapped. */
	if (!space_maps(&process->space, request->image))
		return CAVEAT_NONE;
	if (hazard)
		return hazard;
	if (!accepts_risk && remaps_itself(source->services, request->image))
		return CAVEAT_REMAPS_CODE;
	if (!accepts_risk && is_being_debugged(process->pid))
		return CAVEAT_IS_DEBUGGED;
	vec_for_each(point, request->points) {
		if (is_patched(request, point->offset))
			return CAVEAT_PATCHED_CODE;
	}
	return is_mapped_as_data(request) ? CAVEAT_MAPPED_AS_DATA : CAVEAT_NONE;
}
