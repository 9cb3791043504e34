/* One address space's code: what is mapped where. */
#pragma once

#include "stacks/unwind/jit_objects.h"
#include "stacks/unwind/pc_cache.h"
#include "stacks/unwind/perf_map.h"
#include "stacks/unwind/virtual_machine.h"

struct mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t mapped_ns;
	struct image *image; /* NULL for JIT code, or a file that could not be read */
	uint32_t name;	     /* a string */
	bool is_file;
	bool offered; /* it has been offered to the sources that place probes */
};

struct space {
	struct code_library *library;
	uint32_t id; /* 0 during an exec, until the kernel has given the new one */
	pid_t pid;
	vec(struct mapping) mappings; /* sorted, and without overlaps */
	struct interpreter_instance interpreter;
	struct virtual_machine machine;
	struct pc_cache cache;
	struct perf_map perf_map;
	struct jit_objects jit_objects;
	bool has_jit;
	bool has_new_jit_names;
};

static inline bool space_has_interpreter(const struct space *space)
{
	return space->interpreter.file != NULL;
}

void space_init(struct space *space, struct code_library *library, pid_t pid, uint32_t id);
void space_set_id(struct space *space, uint32_t id);
void space_cleanup(struct space *space);

/* Gives a forked child its parent's mappings. */
void space_inherit(struct space *space, const struct space *parent, uint64_t time_ns);

/* A new mapping replaces whatever it overlaps. */
void space_map(struct space *space, const struct proc_mapping *mapping, uint64_t time_ns);
void space_map_from_proc(struct space *space, uint64_t time_ns);

/* Forgets the files that a munmap has taken away whole. Returns whether there were any. */
bool space_unmap(struct space *space, uint64_t start, uint64_t end);

bool space_maps(const struct space *space, const struct image *image);
/* Of the code that is mapped from files. */
uint64_t space_code_bytes(const struct space *space);

/* What the loader added to the addresses that the mapping's image was linked at. */
uint64_t space_load_bias(const struct mapping *mapping);

/* Reads constant data of a mapped file from that file, since the process may be gone. */
bool space_read_constant(const struct space *space, uint64_t address, void *buffer,
			 size_t size_bytes);

const struct mapping *space_mapping_at(const struct space *space, uint64_t address);
