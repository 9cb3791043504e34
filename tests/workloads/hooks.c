/*
 * Hooks functions in place, as subhook, funchook and Frida do: copies the instructions that start
 * in a function's first bytes to a trampoline, and writes a jump over them.
 *
 * hooks BYTES [LIBRARY FUNCTION]: hooks the allocator and dlopen, or one function of a library.
 */
#include <Zydis/Zydis.h>
#include <dlfcn.h>
#include <stdint.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE_BYTES 4096
#define NEAR_JUMP_BYTES 5
#define FAR_JUMP_BYTES 14
#define CALLS 100

static long hooked_calls;

static uint8_t *put_near_jump(uint8_t *at, const uint8_t *to)
{
	int32_t distance = (int32_t)(to - (at + NEAR_JUMP_BYTES));

	*at = 0xe9;
	memcpy(at + 1, &distance, sizeof(distance));
	return at + NEAR_JUMP_BYTES;
}

static void put_far_jump(uint8_t *at, const uint8_t *to)
{
	memcpy(at, (const uint8_t[]){ 0xff, 0x25, 0, 0, 0, 0 }, 6);
	memcpy(at + 6, &to, sizeof(to));
}

/* Within reach of the 32-bit distances in the instructions that will be moved there. */
static uint8_t *page_near(const uint8_t *code)
{
	for (uintptr_t at = (uintptr_t)code & -PAGE_BYTES;; at -= 256UL * PAGE_BYTES) {
		void *page = mmap((void *)at, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

		if (page != MAP_FAILED)
			return page;
	}
}

static void adjust_distance(uint8_t *field, int64_t moved_by)
{
	int32_t distance;

	memcpy(&distance, field, sizeof(distance));
	distance -= (int32_t)moved_by;
	memcpy(field, &distance, sizeof(distance));
}

/* Returns the end of the copy. */
static uint8_t *relocate(uint8_t *to, const uint8_t *from, const ZydisDecodedInstruction *info)
{
	const uint8_t *target = from + info->length + info->raw.imm[0].value.s;

	if (info->raw.imm[0].is_relative && info->raw.imm[0].size == 8) {
		if (info->mnemonic == ZYDIS_MNEMONIC_JMP)
			return put_near_jump(to, target);
		/* The opposite condition skips a jump that reaches further. */
		to[0] = info->opcode ^ 1;
		to[1] = NEAR_JUMP_BYTES;
		return put_near_jump(to + 2, target);
	}
	memcpy(to, from, info->length);
	if (info->raw.imm[0].is_relative)
		adjust_distance(to + info->raw.imm[0].offset, to - from);
	else if (info->attributes & ZYDIS_ATTRIB_IS_RELATIVE)
		adjust_distance(to + info->raw.disp.offset, to - from);
	return to + info->length;
}

/* The trampoline counts the call, runs the moved instructions, and goes on in the function. */
static void hook(uint8_t *function, size_t size_bytes)
{
	uint8_t *trampoline = page_near(function), *end = trampoline;
	const long *counter = &hooked_calls;
	size_t moved_bytes = 0;
	ZydisDecoder decoder;

	/* movabs r11, counter; inc qword [r11] */
	end = mempcpy(end, (const uint8_t[]){ 0x49, 0xbb }, 2);
	end = mempcpy(end, &counter, sizeof(counter));
	end = mempcpy(end, (const uint8_t[]){ 0x49, 0xff, 0x03 }, 3);
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	while (moved_bytes < size_bytes) {
		ZydisDecodedInstruction info;

		if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL,
								function + moved_bytes, 15, &info)))
			exit(3);
		end = relocate(end, function + moved_bytes, &info);
		moved_bytes += info.length;
	}
	put_near_jump(end, function + moved_bytes);
	if (mprotect((void *)((uintptr_t)function & -PAGE_BYTES), 2UL * PAGE_BYTES,
		     PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
		exit(3);
	if (size_bytes >= FAR_JUMP_BYTES)
		put_far_jump(function, trampoline);
	else
		put_near_jump(function, trampoline);
}

KEEP static void use_hooked_heap(void)
{
	for (int i = 0; i < CALLS; i++) {
		free(realloc(malloc(100), 200));
		free(calloc(3, 100));
	}
}

KEEP static void use_hooked_function(int (*function)(void *, double))
{
	for (int i = 0; i < CALLS; i++)
		function(NULL, 0);
}

int main(int argc, char **argv)
{
	static const char *const names[] = { "malloc", "calloc", "realloc", "free", "dlopen" };
	size_t size_bytes = argument(argc, argv, 1, NEAR_JUMP_BYTES);
	void *function = argc > 3 ? dlsym(dlopen(argv[2], RTLD_NOW), argv[3]) : NULL;

	pause_at("ready");
	if (function) {
		hook(function, size_bytes);
		use_hooked_function(function);
	} else {
		for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
			hook(dlsym(RTLD_DEFAULT, names[i]), size_bytes);
		use_hooked_heap();
		if (!dlopen("libm.so.6", RTLD_NOW))
			return 3;
	}
	puts(hooked_calls >= CALLS ? "hooked" : "not hooked");
	return 0;
}
