/* The recorder's side of the functions of source.h. Sources do not include this. */
#pragma once

#include "capture/writer.h"
#include "runtimes/rules.h"
#include "sources/source.h"

struct source_services {
	struct source *sources[SOURCE_IDS]; /* by id, whether or not they loaded */
	struct capture_writer capture;
	struct code_library library;
	struct marker phases;
	struct kernel_types kernel_types;
	struct bpf_object *first_object; /* whose shared maps the later objects use */
	struct keeper keeper;
	struct table plans;	   /* a struct probe_plan, by source and image */
	struct table copiers;	   /* what each image does to code, for probe_guard.c */
	struct table site_layouts; /* their ids in the BPF programs' table */
	uint64_t switches_cost_ns; /* see source_count_switches() */
	uint32_t caveat_count;
};

/* Every source's operations, by its id. */
extern const struct source_ops *const source_registry[];

struct source *source_create(enum source_id id, const struct source_context *context,
			     struct source_services *services);
/* Returns false if it is off or cannot load. It is then good only for destroying. */
bool source_load(struct source *source);
void source_set_active(struct source *source, bool active, uint64_t time_ns);
void source_destroy(struct source *source);

static inline int services_shared_map(const struct source_services *services, const char *name)
{
	return bpf_object__find_map_fd_by_name(services->first_object, name);
}
