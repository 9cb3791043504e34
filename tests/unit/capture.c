/* The capture's writer and reader, and the analysis, on records made by hand. */
#include <sys/mman.h>

#include "analysis/profile.h"
#include "capture/schema.h"
#include "capture/writer.h"
#include "histogram.h"
#include "report/report.h"
#include "support/reports.h"

#define PUT(writer, ...) capture_write(writer, &(struct record){ __VA_ARGS__ })

static void begin(struct capture_writer *writer)
{
	static const char *const sources[] = { "cpu", "ops", "heap", "sched", "resident" };

	capture_writer_init(writer, memfd_create("capture", 0));
	PUT(writer, RECORD_SESSION, .session = { capture_string(writer, "id") });
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		PUT(writer, RECORD_SOURCE, .source = { capture_string(writer, sources[i]) });
	PUT(writer, RECORD_PROCESS, 0, 1, .identity = { 100, capture_string(writer, "first") });
	PUT(writer, RECORD_TICK, .tick = { 1, 1 });
}

static uint32_t call(struct capture_writer *writer, uint32_t caller, const char *function)
{
	struct frame frame = { .function = capture_string(writer, function) };

	return dictionary_add_stack(&writer->dictionary, caller,
				    dictionary_add_frame(&writer->dictionary, &frame));
}

static byte_vec finish(struct capture_writer *writer, uint64_t end_ns)
{
	byte_vec bytes = {};

	PUT(writer, RECORD_END, end_ns);
	assert_int_equal(capture_flush(writer), 0);
	bytes.count =
		pread(writer->fd, vec_reserve(&bytes, writer->file_bytes), writer->file_bytes, 0);
	close(writer->fd);
	capture_writer_cleanup(writer);
	return bytes;
}

/* Renders every format, and returns the JSON. NULL if the bytes are refused. */
static const cJSON *render(struct fixture *fx, uint8_t *bytes, size_t size_bytes)
{
	static const struct report_format *const formats[] = {
		&text_format, &folded_format,	&perfetto_format, &chrome_format, &pprof_format,
		&html_format, &markdown_format, &csv_format,	  &json_format
	};
	scoped(file) FILE *in = fmemopen(bytes, size_bytes, "r");
	scoped(profile) struct profile profile = {};
	scoped(memory) char *output = NULL;
	struct error err;

	if (profile_load(&profile, in, "it", (struct profile_options){ .wants_timeline = true },
			 &err) != 0)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		size_t output_bytes;
		FILE *out;

		free(output);
		out = open_memstream(&output, &output_bytes);
		report_write(out, formats[i], &profile,
			     &(struct report_options){ .is_quiet = true }, &err);
		fclose(out);
	}
	return parse(fx, output);
}

static const cJSON *report_of(struct fixture *fx, struct capture_writer *writer, uint64_t end_ns)
{
	scoped(vec) byte_vec bytes = finish(writer, end_ns);

	return render(fx, bytes.items, bytes.count);
}

static byte_vec ten_chunks(void)
{
	struct capture_writer writer;

	begin(&writer);
	for (uint64_t i = 1; i <= 10; i++) {
		PUT(&writer, RECORD_SAMPLE, i * 1000, 1,
		    .sample = { 100, call(&writer, 0, "f"), 1000 });
		capture_flush(&writer);
	}
	return finish(&writer, 10000);
}

TEST(a_capture_cut_anywhere_keeps_its_whole_chunks)
{
	scoped(vec) byte_vec bytes = ten_chunks();
	double samples = 0;

	for (size_t size_bytes = 1; size_bytes <= bytes.count; size_bytes++) {
		const cJSON *report = render(fx, bytes.items, size_bytes);

		assert_true(report || !samples);
		if (!report)
			continue;
		assert_between(number(report, "cpu.samples"), samples, samples + 1);
		samples = number(report, "cpu.samples");
		assert_int_equal(cJSON_IsTrue(at(report, "session.complete")),
				 size_bytes == bytes.count);
	}
	assert_int_equal(samples, 10);
}

TEST(no_flipped_bit_passes_for_a_whole_capture)
{
	scoped(vec) byte_vec bytes = ten_chunks();

	for (size_t i = 0; i < bytes.count; i++) {
		const cJSON *report;

		bytes.items[i] ^= 1 << i % 8;
		report = render(fx, bytes.items, bytes.count);
		assert_true(!report || cJSON_IsFalse(at(report, "session.complete")));
		bytes.items[i] ^= 1 << i % 8;
	}
}

static uint64_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return *state >> 32 | *state << 32;
}

TEST(senseless_records_with_good_checksums_still_render)
{
	for (uint64_t seed = 0; seed < 300; seed++) {
		struct capture_writer writer;
		uint64_t state = seed;

		begin(&writer);
		call(&writer, call(&writer, 0, "f"), "g");
		for (int i = 0; i < 200; i++) {
			struct record record = { RECORD_PROPERTY +
							 next_random(&state) %
								 (RECORD_TYPES - RECORD_PROPERTY),
						 next_random(&state) >> seed % 64,
						 next_random(&state) % 3 };

			for (size_t field = 0; field < record_schemas[record.type].field_count;
			     field++) {
				uint64_t value = next_random(&state);

				record.fields[field] = value >> next_random(&state) % 64;
			}
			record_for_each(string, &record, FIELD_STRING)
				*string %= 3;
			record_for_each(stack, &record, FIELD_STACK)
				*stack %= 3;
			capture_write(&writer, &record);
		}
		assert_non_null(report_of(fx, &writer, 1));
	}
}

TEST(unknown_record_types_are_skipped)
{
	struct capture_writer writer;

	begin(&writer);
	vec_append(&writer.chunk, "\x7f\x03\x00\x01\x09", 5);
	PUT(&writer, RECORD_SAMPLE, 5, 1, .sample = { 100, call(&writer, 0, "f"), 5 });
	assert_int_equal(number(report_of(fx, &writer, 5), "cpu.samples"), 1);
}

TEST(a_recursive_function_counts_once_in_its_total)
{
	struct capture_writer writer;
	const cJSON *function;

	begin(&writer);
	PUT(&writer, RECORD_SAMPLE, 10, 1,
	    .sample = { 100, call(&writer, call(&writer, 0, "f"), "f"), 7 });
	PUT(&writer, RECORD_SAMPLE, 20, 1,
	    .sample = { 100, call(&writer, call(&writer, 0, "f"), "g"), 3 });
	function = row(report_of(fx, &writer, 20), "cpu.functions", "function", "f");
	assert_int_equal(number(function, "self_ns"), 7);
	assert_int_equal(number(function, "total_ns"), 10);
}

TEST(percentiles_are_within_the_histograms_error)
{
	struct capture_writer writer;
	const cJSON *report;
	uint32_t name;

	begin(&writer);
	name = capture_string(&writer, "op");
	PUT(&writer, RECORD_OP_NODE, 0, 1, .node = { .id = 1, .name = name });
	PUT(&writer, RECORD_OP_NODE, 0, 1,
	    .node = { .id = 2, .name = capture_string(&writer, "open") });
	for (uint64_t ns = 1000; ns <= 1000000; ns += 1000) {
		PUT(&writer, RECORD_NODE_TOTALS, 1, 1, .node_totals = { 1, 1, 1, ns, ns });
		PUT(&writer, RECORD_OP_TOTALS, 1, 1,
		    .op_totals = { name, .min_ns = 1000, .max_ns = ns });
		PUT(&writer, RECORD_OP_BUCKET, 1, 1,
		    .op_bucket = { name, histogram_bucket(ns), 1 });
	}
	PUT(&writer, RECORD_NODE_TOTALS, 1, 1, .node_totals = { .id = 2, .calls = 1 });
	report = report_of(fx, &writer, 1);
	assert_between(number(op(report, "op"), "p50_ns"), 500000 * 0.968, 500000 * 1.032);
	assert_between(number(op(report, "op"), "p99_ns"), 990000 * 0.968, 1000000);
	assert_int_equal(number(op(report, "op"), "mean_ns"), 500500);
	assert_true(cJSON_IsNull(at(op(report, "open"), "total_ns")));
}

TEST(a_reused_pid_is_another_process)
{
	struct capture_writer writer;
	const cJSON *report;

	begin(&writer);
	PUT(&writer, RECORD_ALLOC, 0, 1, .block = { 100, call(&writer, 0, "a"), 600 });
	PUT(&writer, RECORD_THREAD, 50, 1,
	    .thread = { 100, capture_string(&writer, "first"), 1, { 40, 0, 10 } });
	PUT(&writer, RECORD_POOL_END, 50, 1);
	PUT(&writer, RECORD_EXIT, 50, 1);
	PUT(&writer, RECORD_PROCESS, 50, 2, .identity = { 100, capture_string(&writer, "second") });
	PUT(&writer, RECORD_ALLOC, 50, 2, .block = { 100, call(&writer, 0, "b"), 200 });
	PUT(&writer, RECORD_THREAD, 100, 2,
	    .thread = { 100, capture_string(&writer, "second"), 1, { 20, 0, 30 } });
	report = report_of(fx, &writer, 100);
	assert_int_equal(number(row(report, "processes", "name", "second"), "cpu_ns"), 20);
	assert_int_equal(number(row(report, "waits.threads", "name", "second"), "blocked_ns"), 30);
	assert_int_equal(number(report, "memory.heap.peak_bytes"), 600);
	assert_int_equal(number(report, "memory.heap.average_bytes"), 400);
	assert_int_equal(site_total(report, "b", "peak_bytes"), 0);
}

/* A prompt in pieces of 4 and 1 tokens, then four generated tokens, less the one span that is lost.
 */
static const cJSON *tokens_without(struct fixture *fx, size_t lost)
{
	enum {
		BATCH = 1,
		OF_FOUR,
		OF_ONE
	};
	static const struct {
		uint64_t node, end_ns, duration_ns;
	} spans[] = { { OF_FOUR, 40, 30 }, { OF_ONE, 48, 8 }, { BATCH, 50, 50 }, { OF_ONE, 59, 8 },
		      { BATCH, 60, 10 },   { OF_ONE, 69, 8 }, { BATCH, 70, 10 }, { OF_ONE, 79, 8 },
		      { BATCH, 80, 10 },   { OF_ONE, 89, 8 }, { BATCH, 90, 10 } };
	struct capture_writer writer;
	uint32_t batch, piece;

	begin(&writer);
	batch = capture_string(&writer, "batch");
	piece = capture_string(&writer, "piece");
	PUT(&writer, RECORD_OP_NODE, 0, 1, .node = { BATCH, 0, batch, OP_FUNCTION });
	PUT(&writer, RECORD_OP_NODE, 0, 1,
	    .node = { OF_FOUR, BATCH, piece, OP_FUNCTION, .tokens = 4, NODE_IS_PIECE });
	PUT(&writer, RECORD_OP_NODE, 0, 1,
	    .node = { OF_ONE, BATCH, piece, OP_FUNCTION, .tokens = 1, NODE_IS_PIECE });
	for (size_t i = 0; i < ARRAY_SIZE(spans); i++) {
		if (i != lost)
			PUT(&writer, RECORD_SPAN, spans[i].end_ns, 1,
			    .span = { 100, spans[i].node == BATCH ? batch : piece,
				      spans[i].duration_ns, spans[i].node });
		PUT(&writer, RECORD_NODE_TOTALS, spans[i].end_ns, 1,
		    .node_totals = { spans[i].node, 1, 1, spans[i].duration_ns });
	}
	return at(report_of(fx, &writer, 100), "tokens");
}

TEST(a_batch_is_the_sum_of_its_pieces_or_else_partial)
{
	const cJSON *tokens = tokens_without(fx, SIZE_MAX);

	assert_string_equal(text(tokens, "status"), "exact");
	assert_int_equal(number(tokens, "prompt.tokens"), 5);
	assert_int_equal(number(tokens, "prompt.total_ns"), 50);
	assert_int_equal(number(tokens, "generation.tokens"), 4);
	assert_string_equal(text(tokens_without(fx, 1), "status"), "partial");
	tokens = tokens_without(fx, 6);
	assert_string_equal(text(tokens, "status"), "partial");
	assert_int_equal(number(tokens, "prompt.tokens"), 5);
	assert_int_equal(number(tokens, "generation.tokens"), 2);
}

static const char *fragmentation_after(struct fixture *fx, uint64_t later_samples)
{
	struct capture_writer writer;

	begin(&writer);
	for (uint64_t i = 0; i < 50 + later_samples; i++) {
		if (i == 50)
			PUT(&writer, RECORD_LAYOUT, i, 1,
			    .layout = { .anonymous_bytes = 9 << 20,
					.heap_live_bytes = 8 << 20,
					.survey = SURVEY_CHUNKS });
		PUT(&writer, RECORD_SAMPLE, i, 1, .sample = { 100, call(&writer, 0, "f"), 1 });
	}
	return text(report_of(fx, &writer, 100), "memory.fragmentation.status");
}

TEST(a_survey_that_work_has_overtaken_is_partial)
{
	assert_string_equal(fragmentation_after(fx, 1), "estimated");
	assert_string_equal(fragmentation_after(fx, 20), "partial");
}

TEST(a_long_series_is_bounded_and_keeps_its_spike)
{
	scoped(series) struct series series = {};
	uint64_t highest = 0;

	for (uint64_t i = 0; i < 1000000; i++)
		series_set(&series, i, i == 123457 ? 9000 : 100 + i % 2);
	series_finish(&series, 1000000);
	vec_for_each(point, &series.points)
		highest = MAX(highest, point->value);
	assert_int_equal(highest, 9000);
	assert_in_range(series.points.count, SERIES_MAX_BUCKETS / 4, 2 * SERIES_MAX_BUCKETS);
	assert_int_equal(series.average, 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_capture_cut_anywhere_keeps_its_whole_chunks),
		IN_FIXTURE(no_flipped_bit_passes_for_a_whole_capture),
		IN_FIXTURE(senseless_records_with_good_checksums_still_render),
		IN_FIXTURE(unknown_record_types_are_skipped),
		IN_FIXTURE(a_recursive_function_counts_once_in_its_total),
		IN_FIXTURE(percentiles_are_within_the_histograms_error),
		IN_FIXTURE(a_reused_pid_is_another_process),
		IN_FIXTURE(a_batch_is_the_sum_of_its_pieces_or_else_partial),
		IN_FIXTURE(a_survey_that_work_has_overtaken_is_partial),
		IN_FIXTURE(a_long_series_is_bounded_and_keeps_its_spike),
	};

	return RUN_TESTS(tests);
}
