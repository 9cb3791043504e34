#include "arch/machine.h"

#include <asm/prctl.h>
#include <cpuid.h>
#include <pthread.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "base/util.h"

#define TURNS 50000
#define CHAINS 12 /* enough to hide the latency of two units */
/* Bits of CPUID's leaf 7, which older compilers have no names for. */
#define AMX_TILE_IN_EDX (1U << 24)
#define AVX_VNNI_IN_EAX (1U << 4)

unsigned int parameters_place(struct parameters *parameters, unsigned int words)
{
	if (words <= 2 && parameters->registers + words <= ARGUMENT_REGISTERS) {
		parameters->registers += words;
		return parameters->registers - words;
	}
	parameters->stack_words += words;
	return ARGUMENT_REGISTERS + parameters->stack_words - words;
}

struct unwind_rule machine_frame_pointer_rule(void)
{
	return (struct unwind_rule){ .flags = RULE_DECODED,
				     .cfa_register = DWARF_FP,
				     .cfa_offset = 16,
				     .return_address = { .base = UNWIND_FROM_CFA, .offset = -8 },
				     .saved[1] = { .base = UNWIND_FROM_CFA, .offset = -16 } };
}

/* The word below the saved frame pointer is the caller's own stack pointer. */
struct unwind_rule machine_hotspot_interpreter_rule(void)
{
	return (struct unwind_rule){ .flags = RULE_DECODED | RULE_CFA_INDIRECT | RULE_USES_FRAME,
				     .cfa_register = DWARF_FP,
				     .frame_register = DWARF_FP,
				     .cfa_offset = -8,
				     .return_address = { .base = UNWIND_FROM_FRAME, .offset = 8 },
				     .saved[1] = { .base = UNWIND_FROM_FRAME } };
}

struct unwind_rule machine_fixed_frame_rule(int32_t frame_bytes)
{
	return (struct unwind_rule){ .cfa_register = DWARF_SP,
				     .cfa_offset = frame_bytes + 8,
				     .return_address = { .base = UNWIND_FROM_CFA, .offset = -8 } };
}

/* A frame begins with the caller's rbp, which an interpreted caller needs back. */
struct unwind_rule machine_hotspot_compiled_rule(int32_t frame_words)
{
	struct unwind_rule rule = machine_fixed_frame_rule((frame_words - 1) * 8);

	rule.flags = RULE_DECODED;
	if (frame_words > 1)
		rule.saved[1] = (struct unwind_slot){ .base = UNWIND_FROM_CFA, .offset = -16 };
	return rule;
}

bool machine_is_frameless(const struct unwind_rule *rule)
{
	return rule->cfa_register == DWARF_SP && rule->cfa_offset == 8;
}

bool machine_sets_thread_pointer(uint64_t number, uint64_t first_argument)
{
	return number == __NR_arch_prctl && first_argument == ARCH_SET_FS;
}

bool machine_has_thread_pointer(pid_t tid)
{
	return ptrace(PTRACE_PEEKUSER, tid, offsetof(struct user, regs.fs_base), 0) != 0;
}

/* As "rax", "eax" or "r8d". */
static bool parse_register(const char *name, __u8 *slot)
{
	static const char *const stems[UNWIND_REGISTERS] = { "ax", "dx", "cx", "bx", "si", "di",
							     "bp", "sp", "8",  "9",  "10", "11",
							     "12", "13", "14", "15" };

	for (int number = 0; *name && number < UNWIND_REGISTERS; number++) {
		if (starts_with(name + 1, stems[number])) {
			*slot = register_slot(number);
			return true;
		}
	}
	return false;
}

/* As "$2", "%ebx" or "112(%rsp)". */
bool machine_parse_usdt_operand(const char *operand, struct marker_argument *argument)
{
	bool is_constant = *operand == '$';
	char *rest;
	long offset = strtol(is_constant ? operand + 1 : operand, &rest, 10);

	*argument = (struct marker_argument){ .place = ARGUMENT_CONSTANT, .offset = (__s16)offset };
	if (is_constant || argument->offset != offset)
		return argument->offset == offset;
	if (*operand == '%') {
		argument->place = ARGUMENT_IN_REGISTER;
		return parse_register(operand + 1, &argument->slot);
	}
	argument->place = ARGUMENT_IN_MEMORY;
	return starts_with(rest, "(%") && rest[strcspn(rest, ",)")] == ')' &&
	       parse_register(rest + 2, &argument->slot);
}

/* The loop is in assembly, so that its speed does not depend on how opscope was compiled. */
/* clang-format off */
#define EACH_CHAIN(instruction) ".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\n.endr\n"
#define LOOP(instruction, last) ({                                                         \
	uint64_t turns = TURNS;                                                            \
	__asm__ volatile(EACH_CHAIN("xorps %%xmm\\r, %%xmm\\r") "xorps %%xmm15, %%xmm15\n" \
			 "1:\n" EACH_CHAIN(instruction) "dec %0\njnz 1b\n" last            \
			 : "+r"(turns) :                                                   \
			 : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", \
			   "xmm8", "xmm9", "xmm10", "xmm11", "xmm15", "cc");               \
	(uint64_t)TURNS * CHAINS; })
/* clang-format on */

uint64_t machine_run_f32(void)
{
	if (__builtin_cpu_supports("avx512f"))
		return 2 * 16 * LOOP("vfmadd231ps %%zmm15, %%zmm15, %%zmm\\r", "vzeroupper");
	if (__builtin_cpu_supports("fma"))
		return 2 * 8 * LOOP("vfmadd231ps %%ymm15, %%ymm15, %%ymm\\r", "vzeroupper");
	return 2 * 4 * LOOP("mulps %%xmm15, %%xmm\\r\naddps %%xmm15, %%xmm\\r", "");
}

struct cpuid_leaf {
	unsigned int eax, ebx, ecx, edx;
};

static struct cpuid_leaf extended_features(unsigned int subleaf)
{
	struct cpuid_leaf leaf = {};

	__get_cpuid_count(7, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
	return leaf;
}

/* In a virtual machine CPUID is slow, so each loop does not ask again. */
static bool has_matrix_unit, has_avx_vnni;
static pthread_once_t features_read = PTHREAD_ONCE_INIT;

static void read_features(void)
{
	has_matrix_unit = extended_features(0).edx & AMX_TILE_IN_EDX;
	has_avx_vnni = extended_features(1).eax & AVX_VNNI_IN_EAX;
}

uint64_t machine_run_bf16(void)
{
	pthread_once(&features_read, read_features);
	if (has_matrix_unit)
		return 0;
	if (machine_has_bf16())
		return 2 * 32 * LOOP("vdpbf16ps %%zmm15, %%zmm15, %%zmm\\r", "vzeroupper");
	return machine_run_f32();
}

uint64_t machine_run_int8(void)
{
	pthread_once(&features_read, read_features);
	if (has_matrix_unit)
		return 0;
	if (__builtin_cpu_supports("avx512vnni"))
		return 2 * 64 * LOOP("vpdpbusd %%zmm15, %%zmm15, %%zmm\\r", "vzeroupper");
	if (has_avx_vnni || __builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx2"))
		return 0;
	return 2 * 32 *
	       LOOP("vpmaddubsw %%ymm15, %%ymm15, %%ymm\\r\n"
		    "vpmaddwd %%ymm15, %%ymm\\r, %%ymm\\r",
		    "vzeroupper");
}

bool machine_has_bf16(void)
{
	return __builtin_cpu_supports("avx512bf16");
}
