/*
 * An address space's resident pages. The counts lack what each CPU or thread has yet to add, so
 * they move in steps of 32 pages or more.
 */
#pragma once

#include "kernel.h"

/* The kinds are file, anonymous, swapped and shared. */
#define RSS_COUNT(mm, kind)                                                                      \
	(bpf_core_type_exists(struct mm_rss_stat)                                                \
		 ? BPF_CORE_READ((struct mm_struct___split *)(mm), rss_stat.count[kind].counter) \
		 : BPF_CORE_READ(mm, rss_stat[kind].count))

static __always_inline __u64 resident_pages(struct mm_struct *mm)
{
	__s64 pages = RSS_COUNT(mm, 0) + RSS_COUNT(mm, 1) + RSS_COUNT(mm, 3);

	return pages > 0 ? pages : 0;
}

/* At least 1, as a process has a stack. */
static __always_inline __u64 anonymous_pages(struct mm_struct *mm)
{
	__s64 pages = RSS_COUNT(mm, 1);

	return pages > 0 ? pages : 1;
}
