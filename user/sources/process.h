/* A followed process, as the recorder and the sources know it. */
#pragma once

#include "events.h"
#include "sources/memory/process_memory.h"
#include "stacks/unwind/space.h"

/* What in a program would make breakpoints unsafe. */
enum hazard {
	HAZARD_NONE = 0,
	HAZARD_REMAPPER = 1 << 0,   /* some file of it can move code to anonymous memory */
	HAZARD_OWN_LOADER = 1 << 1, /* it maps other programs' code by itself, as Valgrind does */
	HAZARD_TRANSLATOR = 1 << 2,
};

struct process {
	uint32_t id; /* in the capture and in the kernel's maps */
	pid_t pid;
	char name[NAME_BYTES];
	uint32_t command; /* a string, like the next two */
	uint32_t container;
	uint32_t pod;
	uint32_t rank; /* plus one, or 0 */
	struct space space;
	uint64_t space_began_ns;
	struct process_memory memory;
	struct {
		struct table by_tid; /* of those seen to run Python, whether each has been named */
		bool are_stale;
		bool were_read;
	} thread_names;
	uint64_t inherited_bytes; /* anonymous and resident at its fork, if that was seen */
	bool has_fresh_memory;	  /* its exec was seen, so it has no older blocks */
	bool is_older;		  /* than the recording */
	bool is_stand_in;  /* it runs no program: after vfork, the launcher, a kernel thread */
	bool is_execing;   /* the old program has gone, and the new one has not begun */
	bool has_new_code; /* some mapping has not been offered to the sources */
	bool is_armed;
	bool has_lost_code;   /* it may have probes in a file that it no longer maps */
	bool is_examined;     /* its program has been looked at for hazards */
	unsigned int hazards; /* enum hazard */
	uint64_t program_inode;
	double operators_share;	    /* of its CPU time, what the governor leaves to their probes */
	struct table links;	    /* for probes/links.c: a link_vec, by source and group */
	vec(struct image *) probed; /* the files that it has links to, each retained */
};

/* How probes that are placed now relate to the code's first chance to run. */
enum arming {
	ARMING_IN_TIME,
	ARMING_LATE,
	ARMING_MISSED, /* the code is gone already: only say what was lost */
};
