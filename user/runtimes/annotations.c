/* The scopes, instants and counters of include/opscope.h. Its allocations are the custom pool's. */
#include "probe/usdt.h"
#include "runtimes/runtime.h"

static void find_operators(struct image *image, operator_vec *found)
{
	static const struct {
		const char *site;
		const char *name;
		enum probe_action action;
		enum op_kind kind;
	} kinds[] = {
		{ "start", "[scope]", ACTION_SCOPE_BEGIN, OP_SCOPE },
		{ "stop", "[scope]", ACTION_SCOPE_END },
		{ "work", "[scope]", ACTION_WORK },
		{ "instant", "[instant]", ACTION_INSTANT, OP_INSTANT },
		{ "counter", "[counter]", ACTION_COUNTER, OP_COUNTER },
	};
	scoped(vec) usdt_site_vec sites = usdt_find(image, "opscope");

	vec_for_each(site, &sites) {
		for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
			struct operator_function function = { kinds[i].name, .usdt = site->point,
							      .kind = kinds[i].kind,
							      .recipe = { kinds[i].action,
									  RECIPE_NAMES_ITSELF,
									  { { READ_TEXT, 0 } } } };

			if (strcmp(site->name, kinds[i].site) == 0)
				runtime_offer(found, function);
		}
	}
}

const struct runtime annotations_runtime = { .find_operators = find_operators,
					     .describe = runtime_describe_named,
					     .runs_while_loading = true };
