/* Operators: probes on the entries and exits of a framework's operators, and of --probe's
 * functions. */
#include <errno.h>

#include "sources/ops_totals.h"

#include "ops.skel.h"

#define LATE_REASON "it could be called before its probes were in place"
#define REDUCED_REASON "its probes came off to keep the budget; --ops exact keeps them on"

struct traced {
	int account; /* -1 until it has probes */
	uint8_t generation;
	link_vec links;
	struct table removed; /* op ids */
};

struct ops_source {
	struct source base;
	struct ops_bpf *bpf;
	struct ops_planner planner;
	struct ops_ledger ledger;
	struct table traced; /* by process id */
	struct account_pool accounts;
	uint64_t past_cost_ns; /* of accounts that have been returned */
};

static bool ops_is_off(const struct config *config)
{
	return config->ops == MODE_OFF && !config->selectors.count;
}

static bool ops_is_governed(const struct config *config)
{
	return config->ops == MODE_AUTO || config->ops == MODE_OFF;
}

static int ops_load(struct source *source, struct error *err)
{
	const struct error *failure = &source->context->calibration.uprobe_failure;
	struct ops_source *ops = (void *)source;
	int result;

	if (*failure->text)
		return error_set(err, -ENOTSUP, "%s", failure->text);
	ops->bpf = source_open_object(source, ops);
	result = source_load_object(source, ops->bpf->skeleton, &ops->bpf->rodata->host, err);
	if (result)
		return result;
	ops->planner.source = source;
	ops->ledger =
		(struct ops_ledger){ source, &ops->planner, bpf_map__fd(ops->bpf->maps.totals) };
	source_set_idle(source,
			source->context->config->selectors.count
				? "no process mapped a function that --probe matches"
				: "no process mapped PyTorch; name other functions with --probe");
	return 0;
}

static struct traced *find_traced(struct ops_source *ops, uint32_t process)
{
	struct traced *traced = table_find(&ops->traced, &process);

	if (!traced) {
		traced = table_get(&ops->traced, &process, struct traced);
		traced->account = -1;
	}
	return traced;
}

static struct ops_account *account_of(struct ops_source *ops, const struct traced *traced)
{
	return &ops->bpf->bss->accounts[traced->account];
}

static probe_point_vec points_for(const struct traced *traced, const probe_point_vec *planned)
{
	probe_point_vec points = {};

	vec_for_each(point, planned) {
		union ops_cookie cookie = { .bits = point->cookie };

		cookie.account = traced->account;
		cookie.generation = traced->generation;
		if (!table_find(&traced->removed, &(uint32_t){ cookie.op }))
			vec_push(&points, { point->offset, cookie.bits });
	}
	return points;
}

static void link_image(struct ops_source *ops, struct traced *traced, const struct process *process,
		       struct image *image)
{
	const struct ops_plan *plan = ops_planner_find(&ops->planner, image);
	scoped(vec) probe_point_vec points = {};
	struct link link;

	if (!plan->points.count || links_find(&traced->links, image))
		return;
	if (traced->account < 0)
		traced->account = accounts_take(&ops->accounts, &ops->base);
	if (traced->account < 0)
		return;
	account_of(ops, traced)->process = process->id;
	points = points_for(traced, &plan->points);
	if (!points.count)
		return;
	link = links_attach(&ops->base, (struct link_request){ process, image,
							       ops->bpf->progs.on_site, &points });
	vec_push(&traced->links, link);
	if (link.id)
		source_set_idle(&ops->base, NULL);
}

/*
 * A framework's operators take longer to probe than it takes to load. So its gate is probed first,
 * while dlopen has not returned, and if nothing passes the gate until the rest are there, no call
 * was missed. Returns the link, or 0.
 */
static int watch_gate(struct ops_source *ops, struct traced *traced, const struct process *process,
		      const struct mapping *mapping)
{
	scoped(vec) probe_point_vec planned = {};
	scoped(vec) probe_point_vec points = {};
	struct ops_account *account;
	int link;

	if (links_find(&traced->links, mapping->image))
		return 0;
	planned = ops_plan_gate(mapping->image);
	if (planned.count && traced->account < 0)
		traced->account = accounts_take(&ops->accounts, &ops->base);
	if (traced->account < 0)
		return 0;
	points = points_for(traced, &planned);
	if (!points.count)
		return 0;
	account = account_of(ops, traced);
	account->gate_calls = 0;
	link = links_attach(&ops->base, (struct link_request){ process, mapping->image,
							       ops->bpf->progs.on_site, &points })
		       .id;
	if (loader_is_busy_with(ops->base.context, process, mapping))
		return link;
	keeper_detach(&ops->base.context->keeper, link);
	return 0;
}

static void mark_late(struct ops_source *ops, uint32_t process, const struct ops_plan *plan,
		      const char *file)
{
	uint32_t previous = OP_GATE;

	vec_for_each(point, &plan->points) {
		uint32_t op = (union ops_cookie){ .bits = point->cookie }.op;

		if (op != previous)
			ops_ledger_caveat(&ops->ledger, process, op, LATE_REASON);
		previous = op;
	}
	source_caveat(&ops->base, STATUS_PARTIAL, "%s could run before its probes were in place",
		      file);
}

static void ops_arm(struct source *source, struct process *process, const struct mapping *mapping,
		    enum arming arming)
{
	struct ops_source *ops = (void *)source;
	struct traced *traced = find_traced(ops, process->id);
	int gate = arming == ARMING_LATE && source->context->config->ops != MODE_OFF
			   ? watch_gate(ops, traced, process, mapping)
			   : 0;
	const struct ops_plan *plan = ops_planner_find(&ops->planner, mapping->image);

	if (arming != ARMING_MISSED) {
		link_image(ops, traced, process, mapping->image);
		/* Files that --probe names are armed ahead, in case they are loaded later. */
		vec_for_each(selector, &source->context->config->selectors) {
			if (selector->image)
				link_image(ops, traced, process, selector->image);
		}
	}
	if (gate && plan->is_framework && !account_of(ops, traced)->gate_calls)
		arming = ARMING_IN_TIME;
	keeper_detach(&source->context->keeper, gate);
	if (plan->points.count && !links_cover(&traced->links, mapping, arming))
		mark_late(ops, process->id, plan, mapping->image->name);
}

static void ops_set_active(struct source *source, bool active, uint64_t time_ns)
{
	((struct ops_source *)source)->bpf->bss->active = active;
}

static uint64_t audit_account(struct ops_source *ops, const struct traced *traced)
{
	struct ops_account *account;

	if (traced->account < 0)
		return 0;
	account = account_of(ops, traced);
	if (__atomic_exchange_n(&account->uncounted_calls, 0, __ATOMIC_RELAXED)) {
		ops_ledger_caveat(&ops->ledger, account->process, 0,
				  "the kernel had no room to count some calls");
		source_caveat(&ops->base, STATUS_PARTIAL,
			      "operators past %d, over all processes, were not counted",
			      OPS_MAX_TOTALS);
	}
	return account->cost_ns;
}

static void forget_traced(struct ops_source *ops, struct traced *traced)
{
	links_detach_all(&ops->base, &traced->links);
	if (traced->account >= 0) {
		*account_of(ops, traced) = (struct ops_account){};
		vec_push(&ops->accounts.returned, traced->account);
	}
	table_clear(&traced->removed);
	table_remove(&ops->traced, traced);
}

static void ops_consume(struct source *source, struct process *process, const struct event *event)
{
	const struct interval_event *span = (const void *)event;
	struct ops_source *ops = (void *)source;

	if (event->type == EVENT_SPAN) {
		source_write(source, RECORD_SPAN, event->time_ns, process->id,
			     .span = { event->tid, ops->planner.op_names.items[span->what],
				       event->time_ns - span->start_ns });
	} else if (event->type == EVENT_EXIT) {
		ops->past_cost_ns += audit_account(ops, find_traced(ops, process->id));
		vec_push(&ops->ledger.ended, process->id);
		forget_traced(ops, find_traced(ops, process->id));
	}
}

static uint64_t ops_process_cost_ns(struct source *source, const struct process *process)
{
	struct ops_source *ops = (void *)source;
	const struct traced *traced = find_traced(ops, process->id);

	return traced->account < 0 ? 0 : account_of(ops, traced)->cost_ns;
}

/* The new link comes before the old one goes, so that the operators that stay miss no call. */
static void relink(struct ops_source *ops, const struct traced *traced,
		   const struct process *process, struct link *link)
{
	const struct ops_plan *plan = ops_planner_find(&ops->planner, link->image);
	scoped(vec) probe_point_vec points = points_for(traced, &plan->points);
	int old_id = link->id;

	if (!old_id || points.count == plan->points.count)
		return;
	link->id = points.count
			   ? links_attach(&ops->base,
					  (struct link_request){ process, link->image,
								 ops->bpf->progs.on_site, &points })
				     .id
			   : 0;
	if (points.count && !link->id)
		ops_ledger_caveat(&ops->ledger, process->id, 0, REDUCED_REASON);
	keeper_detach(&ops->base.context->keeper, old_id);
}

static void ops_reduce(struct source *source, struct process *process, double kept_share)
{
	struct ops_source *ops = (void *)source;
	struct traced *traced = find_traced(ops, process->id);
	scoped(vec) id_vec picked = ops_ledger_pick_shortest(&ops->ledger, process->id, kept_share);
	size_t removed = table_count(&traced->removed);

	vec_for_each(op, &picked) {
		table_get(&traced->removed, op, bool);
		ops_ledger_caveat(&ops->ledger, process->id, *op, REDUCED_REASON);
	}
	if (table_count(&traced->removed) == removed)
		return;
	traced->generation++;
	vec_for_each(link, &traced->links)
		relink(ops, traced, process, link);
	source_caveat(source, STATUS_PARTIAL,
		      "probes came off the shortest operators to keep the budget; --ops exact "
		      "keeps them on");
}

static void ops_flush(struct source *source, uint64_t time_ns)
{
	struct ops_source *ops = (void *)source;
	uint64_t cost_ns = ops->past_cost_ns;

	ops_ledger_flush(&ops->ledger, time_ns);
	ops_planner_name_frames(&ops->planner);
	table_for_each(struct traced, traced, &ops->traced)
		cost_ns += audit_account(ops, traced);
	source_write_cost(source, time_ns, cost_ns, ops->bpf->bss->lost_events);
	if (ops->bpf->bss->lost_events)
		source_caveat(source, STATUS_EXACT,
			      "the timeline lacks some calls, and the totals have them");
}

static void ops_destroy(struct source *source)
{
	struct ops_source *ops = (void *)source;

	table_for_each(struct traced, traced, &ops->traced)
		forget_traced(ops, traced);
	ops_ledger_cleanup(&ops->ledger);
	ops_planner_cleanup(&ops->planner);
	vec_free(&ops->accounts.returned);
	ops_bpf__destroy(ops->bpf);
}

const struct source_ops ops_ops = {
	.name = "ops",
	.purpose = "PyTorch operators, and functions named by --probe",
	.size_bytes = sizeof(struct ops_source),
	.is_off = ops_is_off,
	.load = ops_load,
	.arm = ops_arm,
	.set_active = ops_set_active,
	.consume = ops_consume,
	.is_governed = ops_is_governed,
	.process_cost_ns = ops_process_cost_ns,
	.reduce = ops_reduce,
	.flush = ops_flush,
	.destroy = ops_destroy,
};
