/* What a machine's peaks are of. The first two are always measured. */
#pragma once

enum peak_kind {
	PEAK_F32,
	PEAK_MEMORY,
	PEAK_BF16,
	PEAK_INT8,
	PEAK_L2,
	PEAK_L3,
	PEAK_KINDS,
};

/* Billions of operations a second, or of bytes read and written together. 0 is unknown. */
struct throughput {
	double of[PEAK_KINDS];
};

/* The whole machine's property in a capture. That of one core has "core_" before it. */
static inline const char *peak_property(enum peak_kind kind)
{
	return (const char *[]){ "peak_gflops_per_s",	   "peak_gb_per_s",
				 "peak_bf16_gflops_per_s", "peak_int8_gflops_per_s",
				 "peak_l2_gb_per_s",	   "peak_l3_gb_per_s" }[kind];
}
