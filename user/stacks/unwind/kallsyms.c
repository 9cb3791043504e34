#include "stacks/unwind/kallsyms.h"

/* Symbols have no sizes. Code farther than this from one was loaded after they were read. */
#define MAX_FUNCTION_BYTES (128 << 10)

static int compare_addresses(const void *a, const void *b)
{
	return COMPARE(((const struct kernel_symbol *)a)->address,
		       ((const struct kernel_symbol *)b)->address);
}

/* A line is "address type name", and for a module's, a tab and the module. */
static void *load(void *context)
{
	struct kallsyms *kallsyms = context;
	scoped(file) FILE *file = fopen("/proc/kallsyms", "re");
	char line[1024], *rest;

	while (file && fgets(line, sizeof(line), file)) {
		uint64_t address = strtoull(line, &rest, 16);

		if (!address || strlen(rest) < 4 || !strchr("tTwW", rest[1]) ||
		    starts_with(rest + 3, "__pfx_"))
			continue;
		vec_push(&kallsyms->symbols, { address, kallsyms->names.count });
		vec_append(&kallsyms->names, rest + 3, strcspn(rest + 3, "\t\n"));
		vec_push(&kallsyms->names, '\0');
	}
	vec_sort(&kallsyms->symbols, compare_addresses);
	return NULL;
}

void kallsyms_start_loading(struct kallsyms *kallsyms)
{
	if (pthread_create(&kallsyms->loader, NULL, load, kallsyms) != 0)
		kallsyms->loader = 0;
}

void kallsyms_finish_loading(struct kallsyms *kallsyms)
{
	if (kallsyms->loader)
		pthread_join(kallsyms->loader, NULL);
	kallsyms->loader = 0;
}

const char *kallsyms_name_at(struct kallsyms *kallsyms, uint64_t address)
{
	size_t low;

	kallsyms_finish_loading(kallsyms);
	low = vec_count_until(&kallsyms->symbols, address, address);
	if (!low || address - kallsyms->symbols.items[low - 1].address > MAX_FUNCTION_BYTES)
		return NULL;
	return kallsyms->names.items + kallsyms->symbols.items[low - 1].name;
}

void kallsyms_cleanup(struct kallsyms *kallsyms)
{
	kallsyms_finish_loading(kallsyms);
	vec_free(&kallsyms->symbols);
	vec_free(&kallsyms->names);
}
