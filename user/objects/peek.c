#include "objects/peek.h"

void peek_open(struct peek *peek, pid_t pid)
{
	residency_open(&peek->residency, pid);
	peek->tags = xcalloc(PEEK_PAGES, sizeof(*peek->tags));
	peek->pages = xmalloc(PEEK_PAGES * sizeof(*peek->pages));
}

void peek_cleanup(struct peek *peek)
{
	residency_cleanup(&peek->residency);
	free(peek->tags);
	free(peek->pages);
}

void peek_forget(struct peek *peek, uint64_t address, uint64_t size_bytes)
{
	uint64_t first = address / PEEK_PAGE_BYTES;
	uint64_t pages = howmany(address % PEEK_PAGE_BYTES + size_bytes, PEEK_PAGE_BYTES);

	for (uint64_t i = 0; i < MIN(pages, PEEK_PAGES); i++)
		peek->tags[(first + i) % PEEK_PAGES] = 0;
}

void peek_forget_all(struct peek *peek)
{
	memset(peek->tags, 0, PEEK_PAGES * sizeof(*peek->tags));
}

void peek_load(struct peek *peek, uint64_t page)
{
	uint64_t address = page * PEEK_PAGE_BYTES, *words = peek->pages[page % PEEK_PAGES];

	peek->tags[page % PEEK_PAGES] = page + 1;
	if (!residency_has_page(&peek->residency, address) ||
	    pread(peek->residency.memory, words, PEEK_PAGE_BYTES, (off_t)address) !=
		    PEEK_PAGE_BYTES)
		memset(words, 0, PEEK_PAGE_BYTES);
}

void peek_text(const struct peek *peek, uint64_t address, char *text, size_t size_bytes)
{
	ssize_t length = pread(peek->residency.memory, text, size_bytes - 1, (off_t)address);

	text[MAX(length, 0)] = '\0';
}
