/* What is known of each pc of one address space, and the copy of its rules that BPF unwinds by. */
#pragma once

#include "goroutine.h"
#include "stacks/unwind/library.h"

struct pc_info {
	struct unwind_rule rule;
	uint32_t frame;
	uint32_t inlined;	    /* the functions inlined there, as a stack of their own, or 0 */
	uint16_t rule_before_bytes; /* how far around the pc the rule is known to hold */
	uint16_t rule_after_bytes;
	bool is_eval_loop;	/* of an interpreter */
	bool is_unnamed_kernel; /* see fused_kernels.h */
	bool is_jit;
	bool is_shared; /* the kernel has been given the rule */
	/* For a method of HotSpot, which reuses the memory of those that it has dropped. */
	uint32_t compile_id;
	uint64_t checked_ns;  /* when it was last seen to be there */
	uint64_t replaced_ns; /* a stack from before this may have been in another method */
};

struct pc_cache {
	struct code_library *library;
	uint32_t space;		    /* its id */
	struct table pcs;	    /* struct pc_info, by pc */
	struct table shared_blocks; /* how many bytes of each block the kernel has a rule for */
	struct table shortcuts;	    /* rules that were inferred in JIT code */
	struct table stacks;	    /* finished stacks, by a hash of their pcs */
};

/* Lets the kernel unwind through this pc from now on and, unless in_call, the pcs around it. */
void pc_cache_share(struct pc_cache *cache, uint64_t pc, bool in_call, struct pc_info *info);

/* Lets the kernel find each thread's goroutine. */
void pc_cache_share_go_layout(struct pc_cache *cache, struct go_layout layout);

/* Each also takes the rules back from the kernel. */
void pc_cache_forget(struct pc_cache *cache, struct pc_info *info);
void pc_cache_forget_range(struct pc_cache *cache, uint64_t start, uint64_t end);

/* Leaves the kernel's rules to age out, as a space's id is never used again. */
void pc_cache_cleanup(struct pc_cache *cache);
