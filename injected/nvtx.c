/*
 * NVTX 3 is inlined into its callers, and does nothing until it is given a library such as this. It
 * turns ranges and marks into the scopes and instants of opscope.h.
 */
#include <stddef.h>
#include <stdint.h>

#include "opscope.h"

char *strdup(const char *text);

enum message_type {
	MESSAGE_ASCII = 1,
	MESSAGE_REGISTERED = 3
};

/* nvtxEventAttributes_t */
struct attributes {
	char head[32];
	int32_t message_type;
	const char *message; /* a registered one is what register_text() returned */
};

typedef void (*callback)(void);

struct callbacks {
	size_t size_bytes;
	int (*find_module)(int module, callback ***slots, unsigned int *count);
};

static __thread int depth;

static const char *message_of(const struct attributes *event)
{
	return event && (event->message_type == MESSAGE_ASCII ||
			 event->message_type == MESSAGE_REGISTERED)
		       ? event->message
		       : NULL;
}

static int push_text(const char *text)
{
	OPSCOPE_START(text);
	return depth++;
}

static int push_event(const struct attributes *event)
{
	return push_text(message_of(event));
}

static int push_wide(const void *text)
{
	return push_text(NULL);
}

static int push_in_domain(const void *domain, const struct attributes *event)
{
	return push_event(event);
}

static int pop(void)
{
	OPSCOPE_STOP();
	return depth ? --depth : -1;
}

static void mark_text(const char *text)
{
	OPSCOPE_INSTANT(text);
}

static void mark_event(const struct attributes *event)
{
	mark_text(message_of(event));
}

static void mark_in_domain(const void *domain, const struct attributes *event)
{
	mark_event(event);
}

static const char *register_text(const void *domain, const char *text)
{
	return text ? strdup(text) : NULL;
}

/* The numbers are NVTX's, of its export tables, their modules, and those modules' functions. */
__attribute__((visibility("default"))) int
InitializeInjectionNvtx2(const struct callbacks *(*find_table)(uint32_t id))
{
	static const struct {
		int module;
		unsigned int slot;
		callback function;
	} ours[] = {
		{ 1, 1, (callback)mark_event },
		{ 1, 2, (callback)mark_text },
		{ 1, 8, (callback)push_event },
		{ 1, 9, (callback)push_text },
		{ 1, 10, (callback)push_wide },
		{ 1, 11, (callback)pop },
		{ 5, 1, (callback)mark_in_domain },
		{ 5, 4, (callback)push_in_domain },
		{ 5, 5, (callback)pop },
		{ 5, 10, (callback)register_text },
	};
	const struct callbacks *table = find_table(1);

	for (size_t i = 0; table && i < sizeof(ours) / sizeof(*ours); i++) {
		unsigned int count = 0;
		callback **slots;

		if (table->find_module(ours[i].module, &slots, &count) && ours[i].slot < count)
			*slots[ours[i].slot] = ours[i].function;
	}
	return table != NULL;
}
