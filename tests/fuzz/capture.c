#include <sys/mman.h>

#include "capture/format.h"
#include "capture/writer.h"
#include "fuzz/targets.h"
#include "report/json_value.h"
#include "report/report.h"

/* Records get their framing and checksums, which no mutation would keep. */
static FILE *as_capture(const uint8_t *bytes, size_t size_bytes)
{
	FILE *file = fdopen(memfd_create("capture", 0), "r+");
	scoped(capture_writer) struct capture_writer writer = {};

	if (size_bytes && *bytes == (uint8_t)*CAPTURE_MAGIC) {
		fwrite(bytes, 1, size_bytes, file);
	} else {
		capture_writer_init(&writer, fileno(file));
		vec_append(&writer.chunk, bytes, size_bytes);
		capture_flush(&writer);
	}
	rewind(file);
	return file;
}

static void render(const struct report_format *format, const struct profile *profile, size_t choice)
{
	scoped(memory) char *text = NULL;
	scoped(json) cJSON *parsed = NULL;
	size_t size_bytes;
	FILE *out = open_memstream(&text, &size_bytes);

	report_write(out, format, profile,
		     &(struct report_options){ .metric = choice % (METRIC_WAIT + 1),
					       .pool = choice % POOL_KINDS,
					       .is_quiet = true },
		     &(struct error){});
	fclose(out);
	assert(format->is_binary || !strchr(text, '\033'));
	parsed = format == &json_format || format == &chrome_format ? cJSON_Parse(text)
								    : cJSON_CreateNull();
	assert(parsed);
}

size_t fuzz_capture(const uint8_t *bytes, size_t size_bytes)
{
	static const struct report_format *const formats[] = {
		&text_format, &folded_format,	&perfetto_format, &chrome_format, &pprof_format,
		&html_format, &markdown_format, &csv_format,	  &json_format
	};
	struct profile_options options = { true, .from_ns = size_bytes % 4 ? 0 : NS_PER_MS };
	scoped(file) FILE *file = as_capture(bytes, size_bytes);
	scoped(profile) struct profile profile = {};

	if (profile_load(&profile, file, "it", options, &(struct error){}) != 0)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		render(formats[i], &profile, size_bytes);
	return profile.events;
}
