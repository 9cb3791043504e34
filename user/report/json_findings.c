/* The JSON report's `findings` and `roofline`. */
#include <math.h>

#include "report/json_document.h"
#include "report/layouts.h"

cJSON *json_evidence_of(const struct finding *finding)
{
	cJSON *evidence = cJSON_CreateObject();

	for (size_t i = 0; finding->evidence[i].key; i++) {
		double value = finding->evidence[i].value;

		JSON_EXTEND(evidence, { finding->evidence[i].key,
					json_real(value >= 1000 ? round(value) : value) });
	}
	return evidence;
}

static cJSON *finding_of(const struct document *document, const struct finding *finding)
{
	bool is_time = !finding->gain_bytes;

	return JSON_OBJECT(
		{ "type", json_text(finding_rules[finding->type].name) },
		{ "severity", json_text(severity_names[finding->severity]) },
		{ "status", json_text(status_name(finding->status)) },
		{ "summary", json_text(finding->summary) },
		{ "suggestion", json_text(finding->suggestion) },
		{ "share", json_real(finding->share) },
		{ "max_gain_ns", json_real(is_time ? round(finding->gain_ns) : NAN) },
		{ "max_gain_bytes", json_real(is_time ? NAN : finding->gain_bytes) },
		{ "evidence", json_evidence_of(finding) },
		{ "operator", string(document, finding->operator_name) },
		{ "frame",
		  finding->frame
			  ? frame_of(document,
				     &document->profile->dictionary.frames.items[finding->frame])
			  : cJSON_CreateNull() },
		{ "stack",
		  finding->stack ? stack_of(document, finding->stack) : cJSON_CreateNull() });
}

static cJSON *point_of(const struct document *document, const struct roofline_point *point)
{
	const struct call_sums *sums = point->sums;

	return JSON_OBJECT({ "name", string(document, point->row->name) },
			   { "shape", string(document, point->shape) },
			   { "total_ns", json_real(round(sums->total_ns)) },
			   { "flops_per_byte", json_real(sums->flops / sums->bytes) },
			   { "gflops_per_s", json_real(call_sums_rate(sums, sums->flops)) },
			   { "gb_per_s", json_real(call_sums_rate(sums, sums->bytes)) },
			   { "efficiency", json_real(point->efficiency) },
			   { "bound", json_text(bound_name(point->bound)) },
			   { "reason", json_text(point->reason) });
}

void json_write_findings(struct document *document)
{
	const struct roofline *roofline = &document->profile->roofline;
	struct json_stream *stream = &document->stream;

	WRITE_ROWS(document, "findings", finding, &document->profile->findings,
		   finding_of(document, finding));
	json_put(stream, "roofline_reason", json_text(roofline->reason ?: ""));
	if (!roofline->points.count) {
		json_put(stream, "roofline", cJSON_CreateNull());
		return;
	}
	json_open_object(stream, "roofline");
	json_put(stream, "threads", json_real(roofline->threads));
	json_put(stream, "peak_gflops_per_s", json_real(roofline->gflops));
	json_put(stream, "peak_gb_per_s", json_real(roofline->gb));
	WRITE_ROWS(document, "points", point, &roofline->points, point_of(document, point));
	json_close(stream);
}
