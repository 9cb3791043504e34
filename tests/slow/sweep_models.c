/* `sweep --model` on each kind of model. Those with a slash in their names are real checkpoints. */
#include "support/reports.h"

#define WITH_DIFFUSERS "PYTHONPATH=$(echo \"$OPSCOPE_CACHE\"/diffusers/lib/*/site-packages) "
#define SWEEP                                                                                      \
	"rm -rf opscope-sweep; " WITH_DIFFUSERS "opscope sweep --idle 0 --cpus 1 --python " PYTHON \
	"--model "

static const cJSON *sweep(struct fixture *fx, const char *model, const char *options)
{
	if (!strchr(model, '/'))
		must(fx, WITH_DIFFUSERS PYTHON ML "small_models.py %s", model);
	must(fx, SWEEP "%s %s", model, options);
	return at(parse(fx, read_file(fx, "opscope-sweep/manifest.json")), "cells");
}

/* Each larger size is at least four times the work, of which some is fixed. */
static void check_sizes(struct fixture *fx, const char *model, const char *sizes)
{
	const cJSON *cells =
		sweep(fx, model,
		      fixture_keep(fx, concat("--no-profile --warmup 0 --repeat 3 --size ", sizes,
					      NULL)));

	assert_text(cells, "0.status", "ok");
	assert_text(cells, "1.status", "ok");
	assert_between(number(cells, "1.latency_p50_ms") / number(cells, "0.latency_p50_ms"), 1.5,
		       64);
}

TEST(text_takes_tokens)
{
	check_sizes(fx, "sentence-transformers/all-MiniLM-L6-v2", "32,512");
}

TEST(vision_takes_pixels)
{
	check_sizes(fx, "google/vit-base-patch16-224", "112,448");
}

TEST(audio_takes_seconds)
{
	check_sizes(fx, "openai/whisper-tiny", "10,120");
}

TEST(a_forecaster_takes_series)
{
	check_sizes(fx, "series", "8,64");
}

TEST(a_diffusion_pipeline_takes_pixels)
{
	check_sizes(fx, "google/ddpm-cifar10-32", "16,48");
	check_sizes(fx, "painter", "16,64");
}

TEST(a_multimodal_model_takes_pairs)
{
	check_sizes(fx, "pairs", "1,8");
}

TEST(a_model_of_tables_takes_rows)
{
	check_sizes(fx, "table", "4,60");
}

/* The sweep's own clock times a request of one token, and one of 33. */
TEST(generation_is_split_at_its_first_token)
{
	const char *model = "distilbert/distilgpt2";
	const cJSON *one = sweep(fx, model, "--no-profile --repeat 7 --size 256 --generate 1");
	const cJSON *many = sweep(fx, model, "--repeat 7 --size 256 --generate 33");
	double first_ms = number(one, "0.latency_p50_ms");

	assert_contains(fx->out, "First token");
	assert_null(cJSON_GetObjectItem(at(one, "0"), "tokens_per_s"));
	assert_between(number(many, "0.first_token_p50_ms") / first_ms, 0.75, 1.33);
	assert_between(number(many, "0.tokens_per_s") *
			       (number(many, "0.latency_mean_ms") - first_ms) / 1000,
		       32 * 0.85, 32 * 1.15);
	assert_contains(text(many, "0.path.0.line"), ".py:");
}

static void check_refusal(struct fixture *fx, const char *arguments, const char *reason)
{
	assert_int_equal(run(fx, SWEEP "%s", arguments), 1);
	assert_contains(fx->err, reason);
	must(fx, "! test -e opscope-sweep");
}

TEST(a_model_that_fits_no_task_is_refused_before_the_sweep)
{
	must(fx, PYTHON ML "small_models.py policy vision");
	check_refusal(fx, "policy", "is a DecisionTransformerModel, whose inputs are not");
	check_refusal(fx, "vision --generate 4", "generates no tokens");
	check_refusal(fx, "vision --python /usr/bin/python3", "No module named 'torch'");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(text_takes_tokens),
		TIMING_TEST(vision_takes_pixels),
		TIMING_TEST(audio_takes_seconds),
		TIMING_TEST(a_forecaster_takes_series),
		TIMING_TEST(a_diffusion_pipeline_takes_pixels),
		TIMING_TEST(a_multimodal_model_takes_pairs),
		TIMING_TEST(a_model_of_tables_takes_rows),
		TIMING_TEST(generation_is_split_at_its_first_token),
		IN_FIXTURE(a_model_that_fits_no_task_is_refused_before_the_sweep),
	};

	return RUN_TESTS(tests);
}
