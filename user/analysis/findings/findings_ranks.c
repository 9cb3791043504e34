/* Findings about the ranks of a distributed job. analysis/ranks/stragglers.c finds them. */
#include "analysis/findings/findings.h"
#include "base/text.h"

/* With less of the rank's extra work on one line, it is slower all over. */
#define MIN_LINE_SHARE 0.5

static void offer_straggler(finding_vec *findings, const struct profile *profile,
			    const struct straggler *straggler)
{
	struct finding finding = finding_on_path(profile, FINDING_STRAGGLER,
						 &(struct path_sum){ straggler->gain_ns });
	const struct piece *piece = &straggler->piece;

	finding.status = MAX(finding.status, profile_source(profile, SOURCE_COLLECTIVES)->status);
	if (straggler->is_partial)
		finding.status = MAX(finding.status, STATUS_PARTIAL);
	finding.process = straggler->process;
	finding.frame = piece->frame;
	finding.stack = piece->key.stack ?: piece->key.asker;
	if (straggler->line_ns < MIN_LINE_SHARE * straggler->extra_ns)
		finding.suggestion = "No one line makes this rank late. See whether it gets larger "
				     "inputs than the others, or has a slower host.";
	FINDING_EVIDENCE(&finding, { "extra_ns", straggler->extra_ns },
			 { "waited_ns", straggler->waited_ns }, { "line_ns", straggler->line_ns },
			 { "late_rounds", (double)straggler->late_rounds },
			 { "rounds", (double)straggler->rounds },
			 { "waking_ns", straggler->waking_ns });
	findings_offer(
		findings, finding,
		"One rank has %s more to do than any other. That keeps them waiting for %s in "
		"collectives, and waking them takes up to %s more",
		figure_duration((uint64_t)straggler->extra_ns).text,
		figure_duration((uint64_t)(straggler->gain_ns - straggler->waking_ns)).text,
		figure_duration((uint64_t)straggler->waking_ns).text);
}

void findings_look_at_ranks(finding_vec *findings, const struct profile *profile)
{
	vec_for_each(straggler, &profile->collectives.stragglers)
		offer_straggler(findings, profile, straggler);
}
