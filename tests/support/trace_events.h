/* For the tests of probes that go through tracefs, which may run only in the guest. */
#pragma once

#include "support/reports.h"

#define DEFINITIONS "/sys/kernel/tracing/uprobe_events"
/* Loading a source takes seconds under emulation. */
#define FEW_SOURCES "-F 19 --tensors off --custom off --without io,gpu,pages,sched "
#define ONLY_OPERATORS "--heap off --without gc,cuda " FEW_SOURCES

/* Has every kernel take that way. Returns false, and says so, outside of the guest. */
static inline bool use_trace_events(void)
{
	return is_in_guest() && setenv("OPSCOPE_NO_UPROBE_MULTI", "1", true) == 0;
}

static inline long defined_probes(struct fixture *fx)
{
	return strtol(must(fx, "grep -c opscope_ " DEFINITIONS " || true"), NULL, 10);
}

static inline void assert_exact_calls(const cJSON *report, const char *name, long calls)
{
	assert_int_equal(number(op(report, name), "calls"), calls);
	assert_string_equal(text(op(report, name), "status"), "exact");
}
