#include "capture/format.h"

#include <stddef.h>

const char *format_fields(uint64_t type)
{
	static const char *const fields[RECORD_TYPES] = {
		[RECORD_FRAME] = "sssnn",
		[RECORD_STACK] = "kf",
		[RECORD_SESSION] = "sns",
		[RECORD_PROPERTY] = "nnss",
		[RECORD_SOURCE] = "sns",
		[RECORD_COST] = "snn",
		[RECORD_TICK] = "nn",
		[RECORD_END] = "nn",
		[RECORD_PROCESS] = "nssssn",
		[RECORD_EXIT] = "n",
		[RECORD_SAMPLE] = "nkn",
		[RECORD_THREAD] = "nsnnnnnnnn",
		[RECORD_STATE] = "nnnnnn",
		[RECORD_RESIDENT] = "nnnn",
		[RECORD_ALLOC] = "nknnnnn",
		[RECORD_FREE] = "nknnnnn",
		[RECORD_POOL_TOTALS] = "nnnnnnn",
		[RECORD_EPOCH_STOP] = "n",
		[RECORD_POOL_END] = "nn",
		[RECORD_OP_TOTALS] = "snnnnnn",
		[RECORD_OP_BUCKET] = "snn",
		[RECORD_OP_CAVEAT] = "ssn",
		[RECORD_SPAN] = "nsnnnn",
		[RECORD_EPOCH_START] = "n",
		[RECORD_LAYOUT] = "nnnnnnnnnn",
		[RECORD_USAGE] = "nknnnnnnnnnnnnn",
		[RECORD_COLLECTION] = "nnn",
		[RECORD_OP_FUNCTION] = "ss",
		[RECORD_OP_NODE] = "nnsnssnnnnnn",
		[RECORD_NODE_TOTALS] = "nnnnnnn",
		[RECORD_OP_SCALE] = "nnn",
		[RECORD_RUNQUEUE] = "nnn",
		[RECORD_WAIT_TOTALS] = "nnnnnn",
		[RECORD_WAIT] = "nknnnnn",
		[RECORD_CALLS] = "nssnknnnnnnnn",
		[RECORD_GPU_SPAN] = "nnsn",
		[RECORD_READING] = "nsnn",
		[RECORD_RESUMED] = "n",
		[RECORD_HELD] = "nknnnnn",
	};

	return type < RECORD_TYPES ? fields[type] : NULL;
}
