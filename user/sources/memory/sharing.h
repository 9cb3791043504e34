/*
 * A scan of which resident pages the targets have in common.
 *
 * smaps would say, but it holds a process's memory lock while it walks whole mappings, and it also
 * counts what bystanders map. So this reads short runs of each page table through pagemap, at the
 * same places in every process, and compares the physical pages. Each belongs to the first process
 * that has it, and is a repeat in the others.
 */
#pragma once

#include "base/proc.h"
#include "base/table.h"

enum page_kind {
	PAGES_ANONYMOUS,
	PAGES_MAPPED, /* from files and shared memory */
	PAGE_KINDS,
};

/* Among which processes a page counts once. */
enum sharing_scope {
	AMONG_TARGETS,
	AMONG_CONTAINER, /* those in none are one group too */
	SHARING_SCOPES,
};

struct resident_status {
	uint64_t bytes[PAGE_KINDS];
	uint64_t mark_bytes; /* the kernel's high-water mark */
	uint64_t virtual_bytes;
	uint64_t shared_memory_bytes; /* a part of those that are mapped */
};

struct sharer {
	uint32_t id;
	pid_t pid;
	uint32_t container;
	/* What the scan finds. The counts of pages are weighted, and only their ratios matter. */
	struct resident_status status; /* just before its pages were read */
	uint64_t sampled_pages[PAGE_KINDS];
	uint64_t repeated_pages[SHARING_SCOPES][PAGE_KINDS];
};

struct sharing_scan {
	vec(struct sharer) sharers; /* the caller adds them, and there are none between scans */
	size_t next_sharer;
	vec(struct proc_mapping) mappings; /* of that one, yet to be read */
	uint64_t run_pages;
	uint64_t block_pages; /* one run is read from each block */
	uint64_t zero_page;
	bool spans_containers;
	struct table owners; /* the id of the first process that was seen to have each page */
};

/* Fails if the process has no memory any more. */
bool resident_status_read(pid_t pid, struct resident_status *status);

/* largest_bytes is the most that one of the sharers has resident. */
void sharing_scan_begin(struct sharing_scan *scan, uint64_t largest_bytes);

/* Works until about the deadline. Returns whether the scan is complete. */
bool sharing_scan_continue(struct sharing_scan *scan, uint64_t deadline_ns);
void sharing_scan_cleanup(struct sharing_scan *scan);

/* Whether the process has an anonymous page of its own at that address, and its parent one too. */
bool sharing_has_diverged(pid_t pid, pid_t parent, uint64_t address);
