/* Placing probes and inferring unwind rules, on instructions assembled by hand. */
#include "arch/epilogue.h"
#include "arch/placement.h"
#include "support/fixture.h"

#define CODE(bytes)                                                            \
	(&(struct function_code){ (const uint8_t *)(bytes), sizeof(bytes) - 1, \
				  .is_frameless = always })

static bool always(void *context, uint32_t offset)
{
	return true;
}

static void assert_site(const site_vec *sites, size_t index, uint32_t offset, uint8_t roles)
{
	assert_true(index < sites->count);
	assert_int_equal(sites->items[index].offset, offset);
	assert_int_equal(sites->items[index].roles, roles);
}

TEST(the_entry_moves_to_an_instruction_that_is_emulated)
{
	struct site site;

	/* test rdi,rdi; je +0; ret */
	assert_true(placement_find_entry(CODE("\x48\x85\xff\x74\x00\xc3"), &site));
	assert_int_equal(site.offset, 3);
	assert_int_equal(site.roles, SITE_ENTRY);
}

TEST(the_entry_stays_before_an_argument_is_changed)
{
	/* mov rdi,rsi; push rbx; pop rbx; ret */
	struct function_code *code = CODE("\x48\x89\xf7\x53\x5b\xc3");
	struct site site;

	code->kept_arguments = 1;
	assert_true(placement_find_entry(code, &site));
	assert_int_equal(site.offset, 0);
	assert_int_equal(site.roles, SITE_ENTRY | SITE_STEPPED);
	code->kept_arguments = 0;
	assert_true(placement_find_entry(code, &site));
	assert_int_equal(site.offset, 3);
}

TEST(a_loop_back_to_the_first_instruction_is_no_call)
{
	/* again: dec edi; jne again; ret */
	assert_false(placement_find_entry(CODE("\xff\xcf\x75\xfc\xc3"), &(struct site){}));
}

TEST(a_vector_instruction_is_never_probed)
{
	/* vpor xmm0,xmm0,xmm0, whose opcode byte is that of a short jump; ret */
	struct site site;

	assert_true(placement_find_entry(CODE("\xc5\xf9\xeb\xc0\xc3"), &site));
	assert_int_equal(site.offset, 4);
}

TEST(the_exit_moves_to_the_jump_that_commits_to_it)
{
	/* push rbx; test eax,eax; jne fail; pop rbx; ret; fail: ud2 */
	scoped(vec) site_vec sites =
		placement_find_all(CODE("\x53\x85\xc0\x75\x02\x5b\xc3\x0f\x0b"));

	assert_int_equal(sites.count, 2);
	assert_site(&sites, 0, 0, SITE_ENTRY);
	assert_site(&sites, 1, 3, SITE_EXIT_IF_NOT_TAKEN);
}

TEST(the_exit_stays_out_of_a_loop)
{
	/* push rbx; again: dec edi; jne again; pop rbx; ret */
	scoped(vec) site_vec sites = placement_find_all(CODE("\x53\xff\xcf\x75\xfc\x5b\xc3"));

	assert_site(&sites, 1, 6, SITE_EXIT | SITE_STEPPED);
}

TEST(a_tail_call_is_an_exit)
{
	/* push rbx; pop rbx; jmp elsewhere */
	scoped(vec) site_vec sites = placement_find_all(CODE("\x53\x5b\xe9\x00\x10\x00\x00"));

	assert_site(&sites, 1, 2, SITE_EXIT_IF_TAKEN | SITE_TAIL_IF_TAKEN);
}

static size_t read_code(void *context, __u64 address, void *buffer, size_t size_bytes)
{
	const struct function_code *code = context;

	size_bytes = address < code->size_bytes ? MIN(size_bytes, code->size_bytes - address) : 0;
	memcpy(buffer, code->bytes + (size_bytes ? address : 0), size_bytes);
	return size_bytes;
}

static struct unwind_rule infer(struct function_code *code)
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

TEST(code_with_no_way_out_gives_no_rule)
{
	assert_true(infer(CODE("\xeb\xfe")).flags & RULE_NONE);
	/* and rsp,-32; ret */
	assert_true(infer(CODE("\x48\x83\xe4\xe0\xc3")).flags & RULE_NONE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(the_entry_moves_to_an_instruction_that_is_emulated),
		IN_FIXTURE(the_entry_stays_before_an_argument_is_changed),
		IN_FIXTURE(a_loop_back_to_the_first_instruction_is_no_call),
		IN_FIXTURE(a_vector_instruction_is_never_probed),
		IN_FIXTURE(the_exit_moves_to_the_jump_that_commits_to_it),
		IN_FIXTURE(the_exit_stays_out_of_a_loop),
		IN_FIXTURE(a_tail_call_is_an_exit),
		IN_FIXTURE(an_epilogue_gives_the_frames_size_and_saved_registers),
		IN_FIXTURE(a_stack_pointer_saved_in_a_realigned_frame_is_followed),
		IN_FIXTURE(code_with_no_way_out_gives_no_rule),
	};

	return RUN_TESTS(tests);
}
