#include "sources/operators/cost_meter.h"

#include <math.h>

/* It is 1.7 on an EPYC and 2 on a Xeon. That counts for as much as windows of this cost. */
#define USUAL_RATIO 1.8
#define USUAL_WEIGHT_NS 100e6
#define MAX_RATIO 4
#define MIN_GAP_CALLS 10

void cost_meter_add(struct cost_meter *meter, struct stretch gap, struct stretch window)
{
	double extra_ns;

	if (gap.calls < MIN_GAP_CALLS || !window.calls)
		return;
	extra_ns = window.busy_ns - window.calls * gap.busy_ns / gap.calls;
	/* A window in another phase of the program says nothing of probes, so it cannot weigh much.
	 */
	meter->true_ns += fmax(fmin(extra_ns, (USUAL_RATIO + MAX_RATIO) * window.cost_ns),
			       (USUAL_RATIO - MAX_RATIO) * window.cost_ns);
	meter->clocked_ns += window.cost_ns;
}

double cost_meter_ratio(const struct cost_meter *meter)
{
	double ratio = (meter->true_ns + USUAL_RATIO * USUAL_WEIGHT_NS) /
		       (meter->clocked_ns + USUAL_WEIGHT_NS);

	return fmin(fmax(ratio, 1), MAX_RATIO);
}
