/* The scopes, instants and counters of include/opscope.h. Its allocations are the custom pool's. */
#include "probe/usdt.h"
#include "runtimes/runtime.h"

struct annotation_scan {
	operator_visitor *visit;
	void *context;
};

static void try_site(void *context, const struct usdt_site *site)
{
	static const struct {
		const char *site;
		const char *name;
		enum probe_action action;
		enum op_kind kind;
	} sites[] = {
		{ "start", "[scope]", ACTION_SCOPE_BEGIN, OP_SCOPE },
		{ "stop", "[scope]", ACTION_SCOPE_END },
		{ "work", "[scope]", ACTION_WORK },
		{ "instant", "[instant]", ACTION_INSTANT, OP_INSTANT },
		{ "counter", "[counter]", ACTION_COUNTER, OP_COUNTER },
	};
	const struct annotation_scan *scan = context;

	for (size_t i = 0; i < ARRAY_SIZE(sites); i++) {
		struct operator_function function = {
			.name = sites[i].name,
			.usdt = site->point,
			.kind = sites[i].kind,
			.recipe = { sites[i].action, RECIPE_NAMES_ITSELF, { { READ_TEXT, 0 } } },
		};

		if (strcmp(site->name, sites[i].site) == 0)
			scan->visit(scan->context, &function);
	}
}

static void each_operator(struct image *image, operator_visitor *visit, void *context)
{
	usdt_each(image, "opscope", try_site, &(struct annotation_scan){ visit, context });
}

const struct runtime annotations_runtime = { .each_operator = each_operator,
					     .describe = runtime_describe_named,
					     .runs_while_loading = true };
