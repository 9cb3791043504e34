/* CPU samples, by function and by Python line. */
#include "analysis/topics/describe.h"

static void describe(struct field *root, const struct profile *profile)
{
	const struct cpu_profile *cpu = &profile->cpu;
	struct field *group = put_measured(root, "cpu", SOURCE_CPU);

	if (!group)
		return;
	put_count(group, "samples", cpu->samples);
	put_count(group, "complete_stack_samples", cpu->complete_samples);
	put_count(group, "truncated_stack_samples", cpu->truncated_samples);
	put_share(group, "complete_stack_share", RATIO(cpu->complete_samples, cpu->samples));
	put_ns(group, "sampled_ns", cpu->sampled_ns);
	put_count(group, "rate_hz", NS_PER_S * RATIO(cpu->samples, cpu->sampled_ns));
	put_table(group, "functions", fill_place, &cpu->functions);
	put_table(group, "python_lines", fill_place, &cpu->python_lines);
	if (!cpu->samples)
		group->sentence = "Hot functions: no samples, as the target hardly ran";
}

const struct topic functions_topic = {
	"Functions",
	VIEWS({ .rows = "cpu",
		.summary_rows = 1,
		.sentence = "Hot functions: {samples} sample{/s} at {rate_hz} Hz on average, "
			    "{complete_stack_share} with whole stacks" },
	      { "functions", "Functions", "cpu.functions.*", 3,
		COLUMNS({ "function", "Function" }, { "module", "Module" }, { "self_ns", "Self" },
			{ "share", "Share" }, { "total_ns", "Total" }) },
	      { "python_lines", "Python lines, with the native code that they call",
		"cpu.python_lines.*", 3,
		COLUMNS({ "function", "Python function" }, { "module", "File" },
			{ "self_ns", "Self" }, { "share", "Share" }, { "total_ns", "Total" },
			{ "line", "Line" }) }),
	{ "functions", "Functions, by self time", UNIT_NS,
	  MEASURES({ "cpu.functions.*", "{function:20000}", "self_ns", PER_STEP }) },
	describe,
};
