/* Where probes go, on instructions assembled by hand. */
#include "arch/placement.h"
#include "support/fixture.h"

#define START 4096
#define PAD4 "\x48\x8d\x40\x01" /* lea rax,[rax+1] */
#define PAD8 PAD4 PAD4
#define PAD16 PAD8 PAD8

#define CODE(bytes, ...)                                                                     \
	(&(struct function_code){ START, .size_bytes = sizeof(bytes) - 1, .read = read_code, \
				  .is_frameless = always, .context = (void *)(bytes),        \
				  __VA_ARGS__ })

static size_t read_code(void *bytes, uint64_t address, void *buffer, size_t size_bytes)
{
	memcpy(buffer, (const char *)bytes + address - START, size_bytes);
	return size_bytes;
}

static bool always(void *context, uint64_t address)
{
	return true;
}

static probe_site_vec place(const struct function_code *code, size_t count)
{
	probe_site_vec sites = {};

	assert_true(placement_find(code, &sites));
	assert_int_equal(sites.count, count);
	return sites;
}

static void assert_site(const probe_site_vec *sites, size_t index, uint64_t offset, uint8_t roles)
{
	assert_int_equal(sites->items[index].address, START + offset);
	assert_int_equal(sites->items[index].layout.roles, roles);
}

static void assert_place(struct value_place place, enum value_kind kind, int slot, int offset)
{
	assert_int_equal(place.kind, kind);
	assert_int_equal(place.slot, slot);
	assert_int_equal(place.offset, offset);
}

TEST(the_entry_is_the_first_emulated_instruction_past_the_hook_zone)
{
	/* push rbx; sub rsp,0x20; pad; test rdi,rdi; je +0; ud2 */
	scoped(vec) probe_site_vec sites =
		place(CODE("\x53\x48\x83\xec\x20" PAD8 PAD4 "\x48\x85\xff\x74\x00\x0f\x0b"), 1);

	assert_site(&sites, 0, 20, SITE_ENTRY);
	assert_place(sites.items[0].layout.entry.sp, VALUE_IN_REGISTER, register_slot(DWARF_SP),
		     0x28);
}

TEST(arguments_are_followed_to_other_registers_and_to_the_stack)
{
	/* push rsi; lea rbx,[rdi-16]; xor edi,edi; xor esi,esi; pad; push rbp; ret */
	scoped(vec) probe_site_vec sites =
		place(CODE("\x56\x48\x8d\x5f\xf0\x31\xff\x31\xf6" PAD8 "\x55\xc3",
			   .needs.argument_bytes = { 8, 8 }),
		      1);

	assert_place(sites.items[0].layout.entry.values[0], VALUE_IN_REGISTER,
		     register_slot(DWARF_RBX), 16);
	assert_place(sites.items[0].layout.entry.values[1], VALUE_IN_MEMORY,
		     register_slot(DWARF_SP), 0);
}

TEST(half_of_an_argument_does_not_pass_for_all_of_it)
{
	/* mov ebx,edi; xor edi,edi; pad; push rbp; ret */
	struct function_code *code =
		CODE("\x89\xfb\x31\xff" PAD16 "\x55\xc3", .needs.argument_bytes = { 4 });
	scoped(vec) probe_site_vec sites = place(code, 1);

	code->needs.argument_bytes[0] = 8;
	assert_false(placement_find(code, &sites));
}

TEST(a_realigned_stack_is_found_by_the_frame_pointer)
{
	/* push rbp; mov rbp,rsp; and rsp,-32; pad; push rbx; ret */
	scoped(vec) probe_site_vec sites =
		place(CODE("\x55\x48\x89\xe5\x48\x83\xe4\xe0" PAD8 "\x53\xc3"), 1);

	assert_place(sites.items[0].layout.entry.sp, VALUE_IN_REGISTER, register_slot(DWARF_FP), 8);
}

TEST(an_early_branch_gives_each_path_a_site_unless_one_does_nothing)
{
	/* test rdi,rdi; je out; pad; push rbx; pop rbx; mov [rdi],rax; ret; out: ret */
	struct function_code *code =
		CODE("\x48\x85\xff\x74\x16" PAD16 "\x53\x5b\x48\x89\x07\xc3\xc3");
	scoped(vec) probe_site_vec both = place(code, 2);
	scoped(vec) probe_site_vec one = {};

	assert_site(&both, 1, 27, SITE_ENTRY | SITE_STEPPED);
	code->needs.counts_only_work = true;
	one = place(code, 1);
	assert_site(&one, 0, 21, SITE_ENTRY);
}

TEST(a_detour_that_comes_back_is_not_counted_twice)
{
	/* je detour; back: pad; push rbx; pop rbx; ret; detour: call elsewhere; jmp back */
	scoped(vec) probe_site_vec sites =
		place(CODE("\x74\x13" PAD16 "\x53\x5b\xc3\xe8\x00\x10\x00\x00\xeb\xe6"), 1);

	assert_site(&sites, 0, 18, SITE_ENTRY);
}

TEST(a_function_that_works_in_the_hook_zone_is_probed_there_or_not_at_all)
{
	/* push rbx; call elsewhere; pad; pop rbx; ret */
	struct function_code *code = CODE("\x53\xe8\x00\x10\x00\x00" PAD16 "\x5b\xc3");
	scoped(vec) probe_site_vec sites = {};

	assert_false(placement_find(code, &sites));
	code->may_use_hook_zone = true;
	sites = place(code, 1);
	assert_site(&sites, 0, 0, SITE_ENTRY);
}

TEST(a_loop_back_to_the_first_instruction_is_no_call)
{
	/* again: pad; dec edi; jne again; ret */
	assert_false(placement_find(CODE(PAD16 "\xff\xcf\x75\xec\xc3", .may_use_hook_zone = true),
				    &(probe_site_vec){}));
}

TEST(a_vector_instruction_is_never_probed)
{
	/* vpor xmm0,xmm0,xmm0, whose opcode byte is that of a short jump; ret */
	scoped(vec) probe_site_vec sites = place(CODE(PAD16 "\xc5\xf9\xeb\xc0\xc3"), 1);

	assert_site(&sites, 0, 20, SITE_ENTRY | SITE_STEPPED);
}

TEST(the_exit_moves_to_the_jump_that_commits_to_it)
{
	/* push rbx; test eax,eax; jne fail; mov rax,rdx; pop rbx; ret; fail: ud2 */
	scoped(vec) probe_site_vec sites =
		place(CODE(PAD16 "\x53\x85\xc0\x75\x05\x48\x89\xd0\x5b\xc3\x0f\x0b",
			   .needs.placing = PLACE_RESULT),
		      2);
	const struct frame_places *exit = &sites.items[1].layout.exit;

	assert_site(&sites, 1, 19, SITE_EXIT_IF_NOT_TAKEN);
	assert_place(exit->values[0], VALUE_IN_REGISTER, register_slot(DWARF_RDX), 0);
	assert_place(exit->sp, VALUE_IN_REGISTER, register_slot(DWARF_SP), 8);
	assert_place(exit->saved[0], VALUE_IN_MEMORY, register_slot(DWARF_SP), 0);
}

TEST(the_exit_waits_for_an_output_to_be_stored)
{
	/* push rbx; jne fail; mov [rdi],rdx; pop rbx; ret; fail: ud2 */
	scoped(vec) probe_site_vec sites =
		place(CODE(PAD16 "\x53\x75\x05\x48\x89\x17\x5b\xc3\x0f\x0b",
			   .needs.placing = PLACE_OUTPUTS),
		      2);

	assert_site(&sites, 1, 23, SITE_EXIT | SITE_STEPPED);
}

TEST(the_exit_stays_out_of_a_loop)
{
	/* push rbx; again: dec edi; jne again; pop rbx; ret */
	scoped(vec) probe_site_vec sites =
		place(CODE(PAD16 "\x53\xff\xcf\x75\xfc\x5b\xc3", .needs.placing = PLACE_SPAN), 2);

	assert_site(&sites, 1, 22, SITE_EXIT | SITE_STEPPED);
}

static struct destination to_memset(void *context, uint64_t address, bool is_pointer)
{
	return (struct destination){ DESTINATION_RETURNS_ARGUMENT };
}

TEST(a_tail_call_is_an_exit_whose_result_is_seen_only_if_it_is_known)
{
	/* push rbx; pop rbx; jmp elsewhere */
	struct function_code *code =
		CODE(PAD16 "\x53\x5b\xe9\x00\x10\x00\x00", .needs.placing = PLACE_SPAN);
	scoped(vec) probe_site_vec timed = place(code, 2);
	scoped(vec) probe_site_vec unseen = {};
	scoped(vec) probe_site_vec seen = {};

	assert_site(&timed, 1, 18, SITE_EXIT_IF_TAKEN | SITE_TAIL_IF_TAKEN);
	code->needs.placing = PLACE_RESULT;
	unseen = place(code, 2);
	assert_site(&unseen, 1, 18, SITE_EXIT_IF_TAKEN | SITE_RESULT_UNSEEN);
	code->follow = to_memset;
	seen = place(code, 2);
	assert_site(&seen, 1, 18, SITE_EXIT_IF_TAKEN);
	assert_place(seen.items[1].layout.exit.values[0], VALUE_IN_REGISTER,
		     register_slot(DWARF_RDI), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(the_entry_is_the_first_emulated_instruction_past_the_hook_zone),
		IN_FIXTURE(arguments_are_followed_to_other_registers_and_to_the_stack),
		IN_FIXTURE(half_of_an_argument_does_not_pass_for_all_of_it),
		IN_FIXTURE(a_realigned_stack_is_found_by_the_frame_pointer),
		IN_FIXTURE(an_early_branch_gives_each_path_a_site_unless_one_does_nothing),
		IN_FIXTURE(a_detour_that_comes_back_is_not_counted_twice),
		IN_FIXTURE(a_function_that_works_in_the_hook_zone_is_probed_there_or_not_at_all),
		IN_FIXTURE(a_loop_back_to_the_first_instruction_is_no_call),
		IN_FIXTURE(a_vector_instruction_is_never_probed),
		IN_FIXTURE(the_exit_moves_to_the_jump_that_commits_to_it),
		IN_FIXTURE(the_exit_waits_for_an_output_to_be_stored),
		IN_FIXTURE(the_exit_stays_out_of_a_loop),
		IN_FIXTURE(a_tail_call_is_an_exit_whose_result_is_seen_only_if_it_is_known),
	};

	return RUN_TESTS(tests);
}
