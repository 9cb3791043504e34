/* Puts each activity's time under the stack, the operators, the layer and the line that launched
 * it. */
#include <math.h>

#include "analysis/profile.h"
#include "analysis/stacks/places.h"

#define MAX_GRAPH_COPIES 8 /* each made from the last */
/* Steps of this size around a circle spread evenly, however many there are. */
#define GOLDEN_RATIO 0.6180339887498949
/* A stack that stands only for itself is drawn only if there is no other. */
#define LEAST_WEIGHT 1e-6

struct site_sums {
	struct profile *profile;
	struct table by_site; /* a uint64_t of time, by stack and kernel */
	struct table operators;
	struct table layers;
	struct table lines;
};

void stack_sample_add(struct stack_sample *sample, const struct gpu_call *call,
		      uint64_t duration_ns)
{
	double before = sample->calls.count ? vec_last(&sample->calls)->weight_until : 0;

	if (call && call->stack)
		vec_push(
			&sample->calls,
			{ before + (call->period - 1 + LEAST_WEIGHT) * (double)duration_ns, call });
}

const struct gpu_call *stack_sample_draw(struct stack_sample *sample, const struct gpu_call *call)
{
	size_t index;
	double place;

	if (!call || !(call->flags & GPU_IS_SKIPPED) || !sample->calls.count)
		return call;
	place = fmod((double)++sample->draws * GOLDEN_RATIO, 1) *
		vec_last(&sample->calls)->weight_until;
	index = vec_count_until(&sample->calls, weight_until, place);
	return sample->calls.items[MIN(index, sample->calls.count - 1)].call;
}

static int compare_spans(const void *left, const void *right)
{
	const struct operator_span *a = left, *b = right;

	return FIRST_OF(COMPARE(a->tid, b->tid), COMPARE(a->start_ns, b->start_ns),
			COMPARE(b->end_ns, a->end_ns), COMPARE(a->node->depth, b->node->depth));
}

static int compare_times(const void *left, const void *right)
{
	const struct gpu_call *a = left, *b = right;

	return COMPARE(a->tid, b->tid) ?: COMPARE(a->start_ns, b->start_ns);
}

static int compare_correlations(const void *left, const void *right)
{
	return COMPARE(((const struct gpu_call *)left)->correlation,
		       ((const struct gpu_call *)right)->correlation);
}

static struct operator_span *still_open(struct operator_span *span, uint32_t tid, uint64_t time_ns)
{
	while (span && (span->tid != tid || span->end_ns < time_ns))
		span = span->caller;
	return span;
}

static void find_spans(struct gpu_user *user)
{
	struct operator_span *open = NULL;
	size_t next = 0;

	vec_sort(&user->spans, compare_spans);
	vec_sort(&user->calls, compare_times);
	vec_for_each(call, &user->calls) {
		for (; next < user->spans.count; next++) {
			struct operator_span *span = &user->spans.items[next];

			if ((COMPARE(span->tid, call->tid)
				     ?: COMPARE(span->start_ns, call->start_ns)) > 0)
				break;
			span->caller = still_open(open, span->tid, span->end_ns);
			open = span;
		}
		call->span = open = still_open(open, call->tid, call->end_ns);
	}
}

static struct gpu_call *find_call(const struct gpu_user *user, uint64_t correlation)
{
	size_t count = vec_count_until(&user->calls, correlation, correlation);

	return count && user->calls.items[count - 1].correlation == correlation
		       ? &user->calls.items[count - 1]
		       : NULL;
}

/* A node's id is its graph's, and then its number, which a copy of the graph keeps. */
static struct gpu_call *find_capture(const struct gpu_user *user, uint64_t node)
{
	for (int i = 0; node && i < MAX_GRAPH_COPIES; i++) {
		const uint64_t *original = table_find(&user->originals, &(uint64_t){ node >> 32 });

		if (!original)
			return find_call(user, node | IS_GRAPH_NODE);
		node = *original << 32 | (uint32_t)node;
	}
	return NULL;
}

static void join(struct gpu_user *user)
{
	find_spans(user);
	vec_sort(&user->calls, compare_correlations);
	vec_for_each(taken, &user->stacks) {
		struct gpu_call *call = find_call(user, taken->correlation);

		if (!call)
			continue;
		call->stack = taken->stack;
		call->layer = taken->layer;
		call->period = taken->period;
	}
	vec_for_each(activity, &user->activities) {
		struct gpu_call *call = activity->call = find_call(user, activity->correlation);
		struct gpu_call *capture = find_capture(user, activity->graph_node);

		activity->site = capture ?: call;
		stack_sample_add(&activity->kernel->sample, activity->site,
				 activity->end_ns - activity->start_ns);
		if (capture)
			capture->runs++;
		if (!call)
			continue;
		call->runs++;
		call->blocks |= call->work == GPU_COPY && (activity->flags & GPU_IS_PAGEABLE ||
							   activity->end_ns <= call->end_ns);
	}
}

static struct device_sum *add_time(struct table *sums, uint32_t key, double total_ns)
{
	struct device_sum *sum = table_get(sums, &key, struct device_sum);

	sum->key = key;
	sum->total_ns += total_ns;
	return sum;
}

/* In the backward pass no stack shows a layer, and only the operator's node has it. */
static uint64_t layer_of(const struct gpu_call *call)
{
	return call->layer ?: call->span ? call->span->node->layer : 0;
}

static void add_to_layers(struct site_sums *sums, uint64_t id, uint64_t duration_ns)
{
	for (const struct layer *layer = id ? layers_find(&sums->profile->layers, id) : NULL; layer;
	     layer = layer->parent) {
		struct device_sum *sum = table_get(&sums->layers, &layer, struct device_sum);

		sum->layer = layer;
		sum->key = layer->depth;
		sum->total_ns += (double)duration_ns;
	}
}

static void add_activity(struct site_sums *sums, struct gpu_activity *activity)
{
	struct device_time *time = &sums->profile->device_time;
	const struct gpu_call *site = activity->site;
	const struct gpu_call *like = stack_sample_draw(&activity->kernel->sample, site);
	uint64_t duration_ns = activity->end_ns - activity->start_ns;

	activity->stack = like ? like->stack : 0;
	time->has_drawn_stacks |= like != site;
	time->unattributed_ns += activity->stack ? 0 : duration_ns;
	*table_get(&sums->by_site, (&(uint32_t[]){ activity->stack, activity->kernel->name }),
		   uint64_t) += duration_ns;
	if (!site || !like)
		return;
	add_to_layers(sums, layer_of(site) ?: layer_of(like), duration_ns);
	for (struct operator_span *span = site->span; span; span = span->caller) {
		span->device_ns += duration_ns;
		span->runs = MAX(span->runs, site->correlation & IS_GRAPH_NODE ? site->runs : 1);
	}
}

static void add_span(struct site_sums *sums, const struct operator_span *span)
{
	const struct call_node *node = span->node;
	struct device_sum *sum = add_time(&sums->operators, node->name, 0);

	sum->spans++;
	if (node->is_recursive || !span->device_ns)
		return;
	sum->span_ns += (double)span->device_ns;
	if (node->work != WORK_FORMULA && node->work != WORK_MOVES && node->work != WORK_FLOPS_ONLY)
		return;
	sum->rated_ns += (double)span->device_ns;
	sum->flops += (double)node->flops * span->runs;
	sum->bytes += node->work == WORK_FLOPS_ONLY ? NAN : (double)node->bytes * span->runs;
}

/* An operator that calls itself counts once, for which `count` keeps the last site. */
static void add_site(struct site_sums *sums, uint32_t stack, uint32_t kernel, uint64_t total_ns)
{
	struct profile *profile = sums->profile;
	struct dictionary *dictionary = &profile->dictionary;
	struct frame frame = { kernel, dictionary_add_string(dictionary, "[gpu]") };
	weighted_stack_vec *stacks = &profile->device_time.stacks;

	vec_push(stacks,
		 { dictionary_add_stack(dictionary,
					stack ?: dictionary_add_gap(dictionary, FRAME_UNKNOWN),
					dictionary_add_frame(dictionary, &frame)),
		   .weight = total_ns });
	if (stack)
		add_time(&sums->lines, place_frame(dictionary, stack), (double)total_ns);
	for (; stack; stack = dictionary_caller(dictionary, stack)) {
		uint32_t name = operators_of_frame(&profile->operators, dictionary, stack);
		struct device_sum *sum = name ? add_time(&sums->operators, name, 0) : NULL;

		if (sum && sum->count != stacks->count) {
			sum->count = stacks->count;
			sum->total_ns += (double)total_ns;
		}
	}
}

/* Its calls give an operator's time exactly, if all were seen. Otherwise the stacks give it. */
static void settle_operator(const struct profile *profile, struct device_sum *sum)
{
	const struct device_time *time = &profile->device_time;
	bool has_all = operators_status_of_calls(&profile->operators, sum->key, sum->spans) ==
		       STATUS_EXACT;

	sum->is_estimated =
		!has_all && (time->has_drawn_stacks || time->unattributed_ns || !sum->total_ns);
	sum->total_ns = has_all ? sum->span_ns : fmax(sum->total_ns, sum->span_ns);
}

void device_sites_find(struct device_time *time, struct profile *profile)
{
	struct site_sums sums = { profile };

	table_for_each(struct gpu_user, user, &time->users)
		join(user);
	table_for_each(struct gpu_user, user, &time->users) {
		vec_for_each(activity, &user->activities)
			add_activity(&sums, activity);
		vec_for_each(span, &user->spans)
			add_span(&sums, span);
	}
	table_for_each(const uint64_t, total_ns, &sums.by_site) {
		const uint32_t *key = table_key(total_ns);

		add_site(&sums, key[0], key[1], *total_ns);
	}
	table_clear(&sums.by_site);
	table_for_each(struct device_sum, sum, &sums.operators)
		settle_operator(profile, sum);
	time->operators = device_sums_list(&sums.operators);
	time->layers = device_sums_list(&sums.layers);
	time->lines = device_sums_list(&sums.lines);
}
