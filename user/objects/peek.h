/*
 * Reads another process's memory a word at a time, through a cache of pages. It reads only pages
 * that are resident, so it brings none in, and it unshares none that a fork shares.
 */
#pragma once

#include "base/residency.h"
#include "base/util.h"

#define PEEK_PAGE_BYTES RESIDENCY_READ_BYTES
/* 16 MiB. A cache of 64 reads less, and loses as much time to its own page faults. */
#define PEEK_PAGES 4096

struct peek {
	struct residency residency;
	uint64_t *tags; /* the number of the page in each place, plus one */
	uint64_t (*pages)[PEEK_PAGE_BYTES / sizeof(uint64_t)];
};

void peek_open(struct peek *peek, pid_t pid);
void peek_cleanup(struct peek *peek);
void peek_load(struct peek *peek, uint64_t page);
/* The next read of those bytes, or of any, is of the memory as it is then. */
void peek_forget(struct peek *peek, uint64_t address, uint64_t size_bytes);
void peek_forget_all(struct peek *peek);

/* The aligned word that holds that address, or 0 if it cannot be read. */
static inline uint64_t peek_word(struct peek *peek, uint64_t address)
{
	uint64_t page = address / PEEK_PAGE_BYTES;

	if (peek->tags[page % PEEK_PAGES] != page + 1)
		peek_load(peek, page);
	return peek->pages[page % PEEK_PAGES][address % PEEK_PAGE_BYTES / sizeof(uint64_t)];
}

static inline uint32_t peek_u32(struct peek *peek, uint64_t address)
{
	return peek_word(peek, address) >> address % sizeof(uint64_t) * 8;
}

static inline uint8_t peek_byte(struct peek *peek, uint64_t address)
{
	return peek_u32(peek, address);
}

/* A C string, cut to fit. It may be in a page of a library that the process has yet to touch. */
void peek_text(const struct peek *peek, uint64_t address, char *text, size_t size_bytes);
