#include "probe/code_copying.h"

#include <sys/mman.h>

#include "arch/calls.h"
#include "stacks/elf/cfi.h"
#include "stacks/elf/relocations.h"
#include "stacks/elf/symbols.h"

#define SMALL_CODE_BYTES (1 << 20)
#define MAX_CALLER_BYTES (64 << 10)
#define MAX_CALLS 4096

/*
 * Environment variables that such tools read, so that a renamed tool is still known. The search is
 * for the name and a NUL. The "=" here keeps opscope's own file from matching.
 */
static const struct {
	const char *variable;
	enum code_copying copying;
} markers[] = {
	{ "QEMU_LD_PREFIX=", COPYING_TRANSLATES },
	{ "HUGETLB_ELFMAP=", COPYING_REMAPS },
};

enum memory_call {
	MMAP,
	MPROTECT,
	MREMAP,
};

/* Arguments, numbered from 0. */
enum {
	PROTECTION = 2,
	FLAGS = 3,
};

struct callees {
	address_vec addresses;
	vec(enum memory_call) calls;
};

struct evidence {
	bool makes_code;	/* it asks for executable memory */
	bool replaces_mappings; /* it puts anonymous memory at an address of its choice */
};

static void callees_cleanup(struct callees *callees)
{
	vec_free(&callees->addresses);
	vec_free(&callees->calls);
}

static void add_callee(struct callees *callees, uint64_t address, enum memory_call call)
{
	vec_push(&callees->addresses, address);
	vec_push(&callees->calls, call);
}

static void add_named(void *callees, const char *name, uint64_t address)
{
	if (strcmp(name, "mmap") == 0 || strcmp(name, "mmap64") == 0)
		add_callee(callees, address, MMAP);
	else if (strcmp(name, "mprotect") == 0 || strcmp(name, "pkey_mprotect") == 0)
		add_callee(callees, address, MPROTECT);
	else if (strcmp(name, "mremap") == 0)
		add_callee(callees, address, MREMAP);
}

static bool has_flags(const struct call_arguments *arguments, int index, uint64_t flags)
{
	return arguments->is_constant[index] && (arguments->values[index] & flags) == flags;
}

/* A static program has no index of its unwind table. */
static uint64_t function_start(const struct image *image, uint64_t address)
{
	if (image->frame_index.p_filesz)
		return cfi_function_range(image, address).start;
	symbols_for_each_near(symbol, image, &image->all, address, MAX_CALLER_BYTES) {
		if (address - symbol->address < symbol->size_bytes)
			return symbol->address;
	}
	return address;
}

/* Adds what the constant arguments of the call at this address show. */
static void examine_call(const struct image *image, uint64_t address, enum memory_call call,
			 struct evidence *evidence)
{
	uint64_t start = function_start(image, address);
	scoped(memory) uint8_t *bytes = xmalloc(MAX_CALLER_BYTES);
	struct call_arguments arguments;

	if (address - start > MAX_CALLER_BYTES)
		return;
	arguments =
		calls_read_arguments(bytes, image_read_code(image, start, bytes, address - start));
	if (call != MREMAP && has_flags(&arguments, PROTECTION, PROT_EXEC))
		evidence->makes_code = true;
	if (call == MREMAP && has_flags(&arguments, FLAGS, MREMAP_FIXED))
		evidence->replaces_mappings = true;
	if (call == MMAP && has_flags(&arguments, PROTECTION, PROT_WRITE) &&
	    has_flags(&arguments, FLAGS, MAP_FIXED | MAP_ANONYMOUS))
		evidence->replaces_mappings = true;
}

/* `slots` are where the loader puts the functions' addresses, and `direct` where their code is. */
static void examine_segment(const struct image *image, const GElf_Phdr *segment,
			    const struct callees *slots, struct callees *direct,
			    struct evidence *evidence)
{
	size_t size_bytes = MIN(segment->p_filesz, IMAGE_MAX_SECTION_BYTES);
	scoped(memory) uint8_t *bytes = xmalloc(size_bytes);
	scoped(vec) call_site_vec through_slots = {};
	scoped(vec) call_site_vec straight = {};

	size_bytes = image_read_code(image, segment->p_vaddr, bytes, size_bytes);
	through_slots = calls_find(bytes, size_bytes, segment->p_vaddr, &slots->addresses,
				   CALL_THROUGH_SLOT);
	for (size_t i = 0; i < MIN(through_slots.count, MAX_CALLS); i++) {
		const struct call_site *site = &through_slots.items[i];
		scoped(vec) address_vec stubs = calls_stub_starts(site->address);

		examine_call(image, site->address, slots->calls.items[site->callee], evidence);
		vec_for_each(stub, &stubs)
			add_callee(direct, *stub, slots->calls.items[site->callee]);
	}
	if (!direct->calls.items)
		return;
	straight = calls_find(bytes, size_bytes, segment->p_vaddr, &direct->addresses, CALL_DIRECT);
	for (size_t i = 0; i < MIN(straight.count, MAX_CALLS); i++)
		examine_call(image, straight.items[i].address,
			     direct->calls.items[straight.items[i].callee], evidence);
}

static bool can_remap(const struct image *image)
{
	scoped(callees) struct callees direct = {};
	scoped(callees) struct callees slots = {};
	struct evidence evidence = {};
	bool imports_mapping = false;

	symbols_for_each(symbol, image, &image->exported)
		imports_mapping |= symbol->is_import && (starts_with(symbol->name, "mmap") ||
							 strcmp(symbol->name, "mremap") == 0);
	if (imports_mapping) {
		relocations_each_import(image, add_named, &slots);
	} else if (image_is_static(image)) {
		symbols_for_each(symbol, image, &image->all) {
			if (!symbol->is_import)
				add_named(&direct, symbol->name, symbol->address);
		}
	}
	if (!slots.calls.count && !direct.calls.count)
		return false;
	vec_for_each(segment, &image->segments) {
		if (segment->p_flags & PF_X)
			examine_segment(image, segment, &slots, &direct, &evidence);
	}
	return evidence.makes_code && evidence.replaces_mappings;
}

static enum code_copying find_marker(const struct image *image)
{
	for (size_t i = 0; i < ARRAY_SIZE(markers); i++) {
		if (image_find_constant(image, markers[i].variable,
					strlen(markers[i].variable) - 1))
			return markers[i].copying;
	}
	return COPYING_NONE;
}

enum code_copying code_copying_of_others(const struct image *image)
{
	bool is_small = image->sections[SECTION_CODE].size_bytes <= SMALL_CODE_BYTES;
	enum code_copying marked = COPYING_NONE;

	if (image_is_program(image) ||
	    (is_small && image->sections[SECTION_CONSTANTS].size_bytes <= SMALL_CODE_BYTES))
		marked = find_marker(image);
	if (marked)
		return marked;
	return is_small && can_remap(image) ? COPYING_REMAPS : COPYING_NONE;
}

bool code_copying_remaps_itself(const struct image *image)
{
	return image_is_program(image) && can_remap(image);
}
