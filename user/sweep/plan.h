/* What a sweep is to run: its axes, its workload, and how often. */
#pragma once

#include "base/vec.h"

#define MAX_CELLS 2000
#define MAX_REPEATS 1000000
#define MAX_IN_FLIGHT 512

typedef vec(const char *) text_vec;
/* Each is its own allocation, and NULL follows the last. */
typedef vec(char *) word_vec;

enum gpu_setting {
	GPU_OFF,
	GPU_ON,
	GPU_AS_IS,
};

struct plan {
	/* An axis that was not given has one value: 0, GPU_AS_IS or "". */
	id_vec cpus;
	vec(uint64_t) memory_bytes;
	vec(enum gpu_setting) gpu;
	text_vec sizes;

	text_vec command;
	const char *url; /* NULL unless it is a server; like the rest, NULL if not given */
	const char *ready_url;
	const char *body;
	text_vec headers;
	double rate; /* requests a second, or 0 for a closed loop */
	uint32_t concurrency;

	const char *model;
	const char *new_tokens; /* --generate's number */
	const char *image;
	const char *engine;
	text_vec engine_arguments;
	const char *weights;
	text_vec inputs;
	bool rebuilds_image;

	uint32_t warmup;
	uint32_t repeat;
	uint32_t seed;
	uint64_t timeout_ns;
	uint64_t idle_ns;
	const char *under;
	bool profiles;
	bool as_root;
	uint64_t slo_ns; /* or 0 */
	uint32_t slo_percentile;
	const char *directory;
};

struct setting {
	uint32_t cpus;
	uint64_t memory_bytes;
	enum gpu_setting gpu;
	const char *size;
	uint32_t number; /* its place in the product of the axes, from 1 */
	uint16_t port;	 /* while it runs */
};

typedef vec(struct setting) setting_vec;

setting_vec plan_settings(const struct plan *plan);
void plan_cleanup(struct plan *plan);

/* Such as "2G", or empty for none. */
struct memory_text {
	char text[24];
};

struct memory_text setting_memory(const struct setting *setting);
const char *setting_gpu(const struct setting *setting);
/* Such as "cpus=2 size=16". The caller frees it, like the next. */
char *setting_name(const struct setting *setting);
/* Replaces {cpus}, {memory}, {gpu}, {size}, {port} and {weights}. Other braces stay. */
char *setting_fill(const struct setting *setting, const struct plan *plan, const char *text);

void words_add(word_vec *words, char *word);
#define words_add_copies(words, ...)                                                           \
	({                                                                                     \
		for (const char *const *word_ = (const char *[]){ __VA_ARGS__, NULL }; *word_; \
		     word_++)                                                                  \
			words_add(words, xstrdup(*word_));                                     \
	})
void words_cleanup(word_vec *words);
