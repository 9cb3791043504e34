/* Inferring unwind rules, on instructions assembled by hand. */
#include "arch/epilogue.h"
#include "support/fixture.h"

struct code {
	const char *bytes;
	size_t size_bytes;
};

#define CODE(bytes) (&(struct code){ bytes, sizeof(bytes) - 1 })

static size_t read_code(void *context, __u64 address, void *buffer, size_t size_bytes)
{
	const struct code *code = context;

	size_bytes = address < code->size_bytes ? MIN(size_bytes, code->size_bytes - address) : 0;
	memcpy(buffer, code->bytes + (size_bytes ? address : 0), size_bytes);
	return size_bytes;
}

static struct unwind_rule infer(struct code *code)
{
	scoped(table) struct table shortcuts = {};

	return epilogue_infer_rule(&(struct code_reader){ read_code, code, &shortcuts }, 0);
}

TEST(an_epilogue_gives_the_frames_size_and_saved_registers)
{
	/* again: dec edi; jne again; add rsp,0x40; pop rbx; pop rbp; ret */
	struct unwind_rule rule = infer(CODE("\xff\xcf\x75\xfc\x48\x83\xc4\x40\x5b\x5d\xc3"));

	assert_int_equal(rule.cfa_register, DWARF_SP);
	assert_int_equal(rule.cfa_offset, 0x58);
	assert_int_equal(rule.saved[0].offset, 0x40);
	assert_int_equal(rule.saved[1].offset, 0x48);
	assert_int_equal(rule.saved[2].base, UNWIND_SAME);
	/* leave; ret */
	rule = infer(CODE("\xc9\xc3"));
	assert_int_equal(rule.cfa_register, DWARF_FP);
	assert_int_equal(rule.cfa_offset, 16);
}

TEST(a_stack_pointer_saved_in_a_realigned_frame_is_followed)
{
	/*
	 * push rbx; mov rbx,rsp; sub rsp,rax; and rsp,-32; mov [rsp+8],rbx; xor ebx,ebx;
	 * mov rsp,[rsp+8]; pop rbx; ret
	 */
	struct unwind_rule rule = infer(CODE("\x53\x48\x89\xe3\x48\x29\xc4\x48\x83\xe4\xe0"
					     "\x48\x89\x5c\x24\x08\x31\xdb"
					     "\x48\x8b\x64\x24\x08\x5b\xc3"));

	assert_false(rule.flags & (RULE_NONE | RULE_CFA_INDIRECT));
	assert_int_equal(rule.cfa_register, DWARF_SP);
	assert_int_equal(rule.cfa_offset, 8);
	assert_int_equal(rule.saved[0].base, UNWIND_SAME);
	/* mov rbx,rsp; and rsp,-32; push rbx; and rsp,-64; pop rsp; ret: the slot is another. */
	rule = infer(CODE("\x48\x89\xe3\x48\x83\xe4\xe0\x53\x48\x83\xe4\xc0\x5c\xc3"));
	assert_true(rule.flags & RULE_NONE);
}

/* As in oneDNN's kernels, whose callers may need their frame pointer back. */
TEST(registers_popped_from_a_restored_stack_are_found)
{
	/* mov rsp,[rsp+0x70]; pop rbx; pop rbp; ret */
	struct unwind_rule rule = infer(CODE("\x48\x8b\x64\x24\x70\x5b\x5d\xc3"));

	assert_true(rule.flags & RULE_CFA_INDIRECT);
	assert_int_equal(rule.cfa_offset, 0x70);
	assert_int_equal(rule.cfa_addend, 24);
	assert_int_equal(rule.saved[0].base, UNWIND_FROM_CFA);
	assert_int_equal(rule.saved[0].offset, -24);
	assert_int_equal(rule.saved[1].base, UNWIND_FROM_CFA);
	assert_int_equal(rule.saved[1].offset, -16);
	/* mov rbp,[rsp+8]; leave; ret */
	rule = infer(CODE("\x48\x8b\x6c\x24\x08\xc9\xc3"));
	assert_int_equal(rule.saved[1].base, UNWIND_FROM_CFA);
	assert_int_equal(rule.saved[1].offset, -16);
}

TEST(code_with_no_way_out_gives_no_rule)
{
	assert_true(infer(CODE("\xeb\xfe")).flags & RULE_NONE);
	/* and rsp,-32; ret */
	assert_true(infer(CODE("\x48\x83\xe4\xe0\xc3")).flags & RULE_NONE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(an_epilogue_gives_the_frames_size_and_saved_registers),
		IN_FIXTURE(a_stack_pointer_saved_in_a_realigned_frame_is_followed),
		IN_FIXTURE(registers_popped_from_a_restored_stack_are_found),
		IN_FIXTURE(code_with_no_way_out_gives_no_rule),
	};

	return RUN_TESTS(tests);
}
