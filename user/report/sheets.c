/* The tables that a profile has. */
#include "report/sheet.h"

#define DETAIL true
#define STRING(id) TEXT(profile_string(sheet->profile, id))
#define STATUS(status) TEXT(status_name(status))
#define SITE(stack) TEXT(sheet_keep(sheet, report_describe_site(sheet->profile, stack)))

static void fill_findings(struct sheet *sheet)
{
	vec_for_each(finding, &sheet->profile->findings)
		SHEET_ADD(sheet, finding->stack, TEXT(severity_names[finding->severity]),
			  TEXT(finding_rules[finding->type].name), TEXT(finding->summary),
			  TEXT(sheet_keep(sheet, report_finding_place(sheet->profile, finding))),
			  NUMBER(finding->share), NUMBER_IF(!finding->gain_bytes, finding->gain_ns),
			  NUMBER_IF(finding->gain_bytes, finding->gain_bytes),
			  TEXT(finding->suggestion), STATUS(finding->status));
}

static const struct sheet_kind findings = {
	"findings", "Findings", SOURCE_PROCESSES, fill_findings,
	(const struct column[]){ { "severity", "Severity" },
				 { "type", "Type" },
				 { "summary", "Summary" },
				 { "place", "Place", UNIT_TEXT, DETAIL },
				 { "share", "At stake", UNIT_SHARE },
				 { "max_gain_ns", "Time", UNIT_NS, DETAIL },
				 { "max_gain_bytes", "Memory", UNIT_BYTES, DETAIL },
				 { "suggestion", "Suggestion", UNIT_TEXT, DETAIL },
				 { "status", "Status", UNIT_TEXT, DETAIL },
				 {} }
};

#define WORK(sums)                                                                                \
	NUMBER(call_sums_rate(sums, (sums)->flops)), NUMBER(call_sums_rate(sums, (sums)->bytes)), \
		NUMBER((sums)->flops), NUMBER((sums)->bytes)
#define WORK_COLUMNS                                                                 \
	{ "gflops_per_s", "GFLOP/s", UNIT_REAL }, { "gb_per_s", "GB/s", UNIT_REAL }, \
		{ "flops", "FLOPs", UNIT_COUNT, DETAIL },                            \
	{                                                                            \
		"bytes", "Bytes", UNIT_BYTES, DETAIL                                 \
	}

static void fill_ops(struct sheet *sheet)
{
	vec_for_each(each, &sheet->profile->operators.rows) {
		const struct operator_time *row = *each;
		bool is_timed = row->timed_calls;

		SHEET_ADD(sheet, 0, STRING(row->name), NUMBER_IF(is_timed, row->self_ns),
			  NUMBER_IF(is_timed, row->self_ns / sheet->profile->operators.self_ns),
			  NUMBER_IF(is_timed, row->sums.total_ns), NUMBER(row->sums.calls),
			  NUMBER_IF(is_timed, row->p50_ns), NUMBER_IF(is_timed, row->p99_ns),
			  WORK(&row->sums), STATUS(row->status));
	}
}

static const struct sheet_kind ops = { "ops", "Operators", SOURCE_OPS, fill_ops,
				       (const struct column[]){
					       { "name", "Operator" },
					       { "self_ns", "Self", UNIT_NS },
					       { "share", "Share", UNIT_SHARE },
					       { "total_ns", "Total", UNIT_NS, DETAIL },
					       { "calls", "Calls", UNIT_COUNT },
					       { "p50_ns", "p50", UNIT_NS, DETAIL },
					       { "p99_ns", "p99", UNIT_NS, DETAIL },
					       WORK_COLUMNS,
					       { "status", "Status" },
					       {} } };

static void fill_shapes(struct sheet *sheet)
{
	vec_for_each(row, &sheet->profile->operators.rows) {
		vec_for_each(part, &(*row)->parts[PART_SHAPE])
			SHEET_ADD(sheet, 0, STRING((*row)->name), STRING((*part)->shape),
				  NUMBER_IF((*row)->timed_calls, (*part)->sums.total_ns),
				  NUMBER((*part)->sums.calls), WORK(&(*part)->sums),
				  STATUS((*row)->status));
	}
}

static const struct sheet_kind shapes = { "shapes",
					  "Operators by shape",
					  SOURCE_OPS,
					  fill_shapes,
					  (const struct column[]){ { "name", "Operator" },
								   { "shape", "Shape" },
								   { "total_ns", "Total", UNIT_NS },
								   { "calls", "Calls", UNIT_COUNT },
								   WORK_COLUMNS,
								   { "status", "Status" },
								   {} },
					  .merges = true };

static void fill_roofline(struct sheet *sheet)
{
	sheet->status = MAX(sheet->status, STATUS_ESTIMATED);
	vec_for_each(point, &sheet->profile->roofline.points)
		SHEET_ADD(sheet, 0, STRING(point->row->name), STRING(point->shape),
			  NUMBER(point->sums->total_ns),
			  NUMBER(point->sums->flops / point->sums->bytes), WORK(point->sums),
			  NUMBER(point->efficiency), TEXT(bound_name(point->bound)));
}

static const struct sheet_kind roofline = { "roofline", "Roofline", SOURCE_OPS, fill_roofline,
					    (const struct column[]){
						    { "name", "Operator" },
						    { "shape", "Shape" },
						    { "total_ns", "Total", UNIT_NS },
						    { "flops_per_byte", "FLOP/B", UNIT_REAL },
						    WORK_COLUMNS,
						    { "efficiency", "Of roof", UNIT_SHARE },
						    { "bound", "Bound by" },
						    {} } };

static void add_places(struct sheet *sheet, const place_time_vec *places)
{
	vec_for_each(row, places)
		SHEET_ADD(sheet, 0, STRING(row->place.function), STRING(row->place.module),
			  NUMBER(row->self_ns),
			  NUMBER((double)row->self_ns / (double)sheet->profile->cpu.sampled_ns),
			  NUMBER(row->total_ns), NUMBER_IF(row->place.line, row->place.line));
}

static void fill_functions(struct sheet *sheet)
{
	add_places(sheet, &sheet->profile->cpu.functions);
}

static void fill_python_lines(struct sheet *sheet)
{
	add_places(sheet, &sheet->profile->cpu.python_lines);
}

#define PLACE_COLUMNS                                                                       \
	{ "function", "Function" }, { "module", "Module" }, { "self_ns", "Self", UNIT_NS }, \
		{ "share", "Share", UNIT_SHARE },                                           \
	{                                                                                   \
		"total_ns", "Total", UNIT_NS                                                \
	}

static const struct sheet_kind functions = { "functions", "Functions", SOURCE_CPU, fill_functions,
					     (const struct column[]){ PLACE_COLUMNS, {} } };
static const struct sheet_kind python_lines = {
	"python_lines", "Python lines", SOURCE_CPU, fill_python_lines,
	(const struct column[]){ PLACE_COLUMNS, { "line", "Line", UNIT_ID }, {} }
};

static void fill_processes(struct sheet *sheet)
{
	bool has_times = profile_measured(sheet->profile, SOURCE_SCHED);

	sheet->status =
		has_times ? profile_source(sheet->profile, SOURCE_SCHED)->status : STATUS_EXACT;
	vec_for_each(each, &sheet->profile->tasks.processes) {
		const struct process_summary *row = *each;

		SHEET_ADD(sheet, 0, NUMBER(row->pid), STRING(row->name),
			  STRING(row->command ?: row->name), NUMBER_IF(has_times, row->cpu_ns),
			  NUMBER_IF(has_times,
				    (double)row->cpu_ns / (double)sheet->profile->duration_ns),
			  NUMBER_IF(row->peak_rss_bytes, row->peak_rss_bytes),
			  STRING(row->container), STRING(row->host));
	}
}

static const struct sheet_kind processes = {
	"processes", "Processes", SOURCE_PROCESSES, fill_processes,
	(const struct column[]){ { "pid", "Pid", UNIT_ID },
				 { "name", "Name", UNIT_TEXT, DETAIL },
				 { "command", "Command" },
				 { "cpu_ns", "On CPU", UNIT_NS },
				 { "cpu_share", "Of a CPU", UNIT_SHARE },
				 { "peak_rss_bytes", "Peak RSS", UNIT_BYTES },
				 { "container", "Container", UNIT_TEXT, DETAIL },
				 { "host", "Host", UNIT_TEXT, DETAIL },
				 {} }
};

static void fill_threads(struct sheet *sheet)
{
	vec_for_each(each, &sheet->profile->tasks.threads) {
		const struct thread_summary *row = *each;

		SHEET_ADD(sheet, 0, STRING(row->name), NUMBER(row->process->pid), NUMBER(row->tid),
			  NUMBER(row->state_ns[THREAD_RUNNING]),
			  NUMBER(row->state_ns[THREAD_RUNNABLE]),
			  NUMBER(row->state_ns[THREAD_BLOCKED]),
			  NUMBER(row->scheduling.preemptions));
	}
}

static const struct sheet_kind threads = { "threads", "Threads", SOURCE_SCHED, fill_threads,
					   (const struct column[]){
						   { "name", "Thread" },
						   { "pid", "Pid", UNIT_ID, DETAIL },
						   { "tid", "Tid", UNIT_ID },
						   { "on_cpu_ns", "On CPU", UNIT_NS },
						   { "runqueue_ns", "Run queue", UNIT_NS },
						   { "blocked_ns", "Blocked", UNIT_NS },
						   { "preemptions", "Preempted", UNIT_COUNT },
						   {} } };

static void fill_waits(struct sheet *sheet)
{
	sheet->status = profile_wait_sites_status(sheet->profile);
	vec_for_each(site, &sheet->profile->waits.sites)
		SHEET_ADD(
			sheet, site->stack,
			TEXT(sheet_keep(sheet, report_describe_wait(sheet->profile, site->stack))),
			TEXT(wait_reason_name(site->reason)), TEXT(wait_kind_name(site->kind)),
			NUMBER(site->total_ns), NUMBER(site->count));
}

static const struct sheet_kind waits = { "waits",
					 "Waits",
					 SOURCE_SCHED,
					 fill_waits,
					 (const struct column[]){
						 { "site", "Site" },
						 { "reason", "Reason" },
						 { "kind", "Kind" },
						 { "total_ns", "Blocked", UNIT_NS },
						 { "count", "Waits", UNIT_COUNT },
						 {} },
					 .merges = true };

#define POOL_STATUS(pool) STATUS(profile_source(sheet->profile, pool_source(pool))->status)

static void fill_pools(struct sheet *sheet)
{
	const struct tasks *tasks = &sheet->profile->tasks;

	if (tasks->peak_resident_bytes)
		SHEET_ADD(sheet, 0, TEXT("resident"), NUMBER(tasks->peak_resident_bytes),
			  NUMBER_IF(tasks->resident.peak, tasks->last_resident_bytes), NUMBER(NAN),
			  NUMBER(NAN), NUMBER(tasks->resident.measured_ns),
			  STATUS(STATUS_ESTIMATED));
	for (int i = 0; i < POOL_KINDS; i++) {
		const struct pool *pool = &sheet->profile->memory.pools[i];

		if (i != POOL_RESIDENT && profile_has_pool(sheet->profile, i) &&
		    pool->totals.allocations)
			SHEET_ADD(sheet, 0, TEXT(pool_name(i)), NUMBER(pool->totals.peak_bytes),
				  NUMBER(pool->totals.live_bytes),
				  NUMBER(pool->totals.allocated_bytes),
				  NUMBER(pool->totals.allocations), NUMBER(pool->level.measured_ns),
				  POOL_STATUS(i));
	}
}

#define HELD_COLUMNS                                                                   \
	{ "peak_bytes", "At peak", UNIT_BYTES }, { "live_bytes", "Live", UNIT_BYTES }, \
		{ "allocated_bytes", "In all", UNIT_BYTES },                           \
	{                                                                              \
		"allocations", "Blocks", UNIT_COUNT                                    \
	}

static const struct sheet_kind pools = {
	"pools", "Pools, which overlap", SOURCE_PROCESSES, fill_pools,
	(const struct column[]){ { "pool", "Pool" },
				 HELD_COLUMNS,
				 { "measured_ns", "Seen for", UNIT_NS },
				 { "status", "Status" },
				 {} }
};

static void fill_sites(struct sheet *sheet)
{
	for (int i = 0; i < POOL_KINDS; i++) {
		vec_for_each(site, &sheet->profile->memory.pools[i].sites) {
			const struct pool_figures *figures = &(*site)->part.figures;

			SHEET_ADD(sheet, (*site)->stack, TEXT(pool_name(i)), SITE((*site)->stack),
				  TEXT(memory_type_name((*site)->type)),
				  NUMBER(figures->peak_bytes), NUMBER(figures->live_bytes),
				  NUMBER(figures->allocated_bytes), NUMBER(figures->allocations),
				  POOL_STATUS(i));
		}
	}
}

static const struct sheet_kind sites = { "sites",
					 "Memory by site",
					 SOURCE_PROCESSES,
					 fill_sites,
					 (const struct column[]){
						 { "pool", "Pool" },
						 { "site", "Site" },
						 { "type", "Type", UNIT_TEXT, DETAIL },
						 HELD_COLUMNS,
						 { "status", "Status" },
						 {} },
					 .merges = true };

static void fill_leaks(struct sheet *sheet)
{
	for (enum leak_kind kind = 0; kind < LEAK_KINDS; kind++) {
		for (int i = 0; i < POOL_KINDS; i++) {
			vec_for_each(leak, &sheet->profile->memory.summaries[i].leaks.by_line) {
				if (leak->kind == kind)
					SHEET_ADD(
						sheet, leak->stack, TEXT(pool_name(i)),
						TEXT(leak_kind_name(kind)),
						TEXT(sheet_keep(sheet,
								report_stack_label(sheet->profile,
										   leak->stack))),
						NUMBER(leak->bytes), NUMBER(leak->allocations),
						NUMBER_IF(kind == LEAK_GROWING, leak->bytes_per_s),
						POOL_STATUS(i));
			}
		}
	}
}

static const struct sheet_kind leaks = { "leaks", "Leaks", SOURCE_PROCESSES, fill_leaks,
					 (const struct column[]){
						 { "pool", "Pool" },
						 { "kind", "Kind" },
						 { "site", "Site" },
						 { "bytes", "Held", UNIT_BYTES },
						 { "allocations", "Blocks", UNIT_COUNT },
						 { "bytes_per_s", "A second", UNIT_BYTES },
						 { "status", "Status" },
						 {} } };

static void fill_files(struct sheet *sheet)
{
	const struct dictionary *dictionary = &sheet->profile->dictionary;

	vec_for_each(file, &sheet->profile->calls.groups[CALLS_FILE]) {
		uint64_t faults = call_group_operation(*file, dictionary, "major_fault")->calls;

		SHEET_ADD(sheet, 0, STRING((*file)->subject),
			  TEXT(file_type_name((*file)->file_type)), NUMBER((*file)->sum.total_ns),
			  NUMBER(call_group_operation(*file, dictionary, "read")->bytes),
			  NUMBER(call_group_operation(*file, dictionary, "write")->bytes),
			  NUMBER((*file)->sum.calls - faults), NUMBER(faults));
	}
}

static const struct sheet_kind files = { "files", "I/O", SOURCE_IO, fill_files,
					 (const struct column[]){
						 { "name", "File" },
						 { "type", "Type", UNIT_TEXT, DETAIL },
						 { "total_ns", "Time", UNIT_NS },
						 { "read_bytes", "Read", UNIT_BYTES },
						 { "written_bytes", "Written", UNIT_BYTES },
						 { "calls", "Calls", UNIT_COUNT },
						 { "major_faults", "Faults", UNIT_COUNT },
						 {} } };

static void fill_gpu(struct sheet *sheet)
{
	static const struct {
		const char *name;
		enum call_kind kind;
		bool has_bytes;
	} kinds[] = { { "launch", CALLS_LAUNCH },
		      { "copy", CALLS_COPY, true },
		      { "sync", CALLS_SYNC },
		      { "memory", CALLS_MEMORY, true },
		      { "blas", CALLS_BLAS },
		      { "collective", CALLS_COLLECTIVE, true },
		      { "fence_wait", CALLS_FENCE_WAIT },
		      { "ioctl", CALLS_IOCTL } };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		vec_for_each(each, &sheet->profile->calls.groups[kinds[i].kind]) {
			const struct call_group *row = *each;

			SHEET_ADD(
				sheet, row->sites.count ? row->sites.items[0].key : 0,
				TEXT(kinds[i].name), STRING(row->name), STRING(row->subject),
				NUMBER(row->sum.total_ns), NUMBER(row->sum.calls),
				NUMBER(row->sum.errors),
				NUMBER_IF(kinds[i].has_bytes && !row->sum.unsized, row->sum.bytes),
				STATUS(profile_source(sheet->profile, kinds[i].kind < CALLS_LAUNCH
									      ? SOURCE_GPU
									      : SOURCE_CUDA)
					       ->status));
		}
	}
}

static const struct sheet_kind gpu = { "gpu", "GPU calls, timed on the host", SOURCE_PROCESSES,
				       fill_gpu,
				       (const struct column[]){ { "kind", "Kind" },
								{ "name", "Call" },
								{ "subject", "Of" },
								{ "host_ns", "Host time", UNIT_NS },
								{ "calls", "Calls", UNIT_COUNT },
								{ "errors", "Failed", UNIT_COUNT },
								{ "bytes", "Bytes", UNIT_BYTES },
								{ "status", "Status" },
								{} } };

const struct sheet_kind *const sheet_kinds[] = { &findings,  &ops,	    &shapes,	  &roofline,
						 &functions, &python_lines, &pools,	  &leaks,
						 &sites,     &waits,	    &threads,	  &files,
						 &gpu,	     &processes,    &ranks_sheet, NULL };
