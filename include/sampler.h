/* The two functions of the preloaded sampler that do nothing, and that the recorder probes. */
#pragma once

#define SAMPLER_BLOCK \
	"opscope_sampled_block"		    /* (block, size, bytes and blocks that it stands for) */
#define SAMPLER_FREE "opscope_sampled_free" /* (block) */
