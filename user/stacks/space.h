/* One address space's code: what is mapped where, and for each pc met, its name and unwind rule. */
#pragma once

#include "capture/dictionary.h"
#include "stacks/image.h"
#include "stacks/kallsyms.h"
#include "unwind.h"

/* What all address spaces share. */
struct code_library {
	struct dictionary *dictionary;
	int kernel_rules; /* the BPF map, or -1 where the kernel cannot unwind */
	struct image_set images;
	struct kallsyms kallsyms;
	struct table kernel_frames;
};

void code_library_cleanup(struct code_library *library);

struct mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t mapped_ns;
	struct image *image; /* NULL for JIT code, or a file that could not be read */
	uint32_t name;	     /* a string */
	bool is_file;
	bool offered; /* to the sources that place probes */
};

struct code_point {
	struct unwind_rule rule;
	uint32_t frame;
	bool shared; /* the kernel has been given the rule */
};

struct space {
	struct code_library *library;
	uint32_t id;
	pid_t pid;
	vec(struct mapping) mappings; /* sorted, and without overlaps */
	struct table points;	      /* by pc */
	struct table shortcuts;	      /* for JIT code */
	struct table stacks;	      /* the unwinder's, by a hash of their pcs */
};

void space_init(struct space *space, struct code_library *library, pid_t pid, uint32_t id);
void space_cleanup(struct space *space);

/* Gives a forked child its parent's mappings. */
void space_inherit(struct space *space, const struct space *parent, uint64_t time_ns);

/* A new mapping replaces whatever it overlaps. */
void space_map(struct space *space, const struct proc_mapping *mapping, uint64_t time_ns);
void space_map_from_proc(struct space *space, uint64_t time_ns);

/* NULL if no code is mapped at pc. With in_call, pc is one less than a return address. */
struct code_point *space_point(struct space *space, uint64_t pc, bool in_call);

/* Lets the kernel unwind through this pc from now on. */
void space_share_rule(struct space *space, uint64_t pc, struct code_point *point);
