/* Takes processes in turn for a job that is slow, and spaces the turns so that they stay cheap. */
#pragma once

#include "sources/source.h"

struct rota {
	uint32_t last_id;
	uint64_t began_ns;
	uint64_t next_ns;
	uint64_t rest_ratio;
};

/* The next process, of those that `wants` accepts if it is given. NULL if none is due yet. */
struct process *rota_begin(struct rota *rota, const struct source_context *context,
			   bool (*wants)(const struct process *process));
void rota_end(struct rota *rota);

/* For a quick job: in how many ticks each process has a turn, at so many a second for each point of
 * budget. */
size_t rota_stride(const struct source_context *context, double rate_per_percent);
