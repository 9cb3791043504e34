/* The two functions of the preloaded sampler that do nothing, and that the recorder probes. */
#pragma once

/* (block, size, the bytes and the blocks that it stands for) */
#define SAMPLER_BLOCK "opscope_sampled_block"
#define SAMPLER_FREE "opscope_sampled_free" /* (block) */
