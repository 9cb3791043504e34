/* Names, figures and lists as text. */
#include "base/text.h"

#include "base/proc.h"
#include "probe/selector.h"
#include "stacks/elf/demangle.h"
#include "support/fixture.h"

#define assert_made(made, expected) assert_string_equal(fixture_keep(fx, made), expected)

TEST(figures_have_three_digits_and_a_unit)
{
	assert_string_equal(figure_duration(999).text, "999 ns");
	assert_string_equal(figure_duration(999600).text, "1.00 ms");
	assert_string_equal(figure_bytes(5 << 20).text, "5.00 MiB");
	assert_string_equal(figure_count(1234567).text, "1,234,567");
	assert_string_equal(figure_percent(1, 0).text, "-");
}

TEST(printable_text_cannot_drive_a_terminal)
{
	assert_made(text_printable("a\033[2J\n\xc2\x9b\xff", 99), "a\uFFFD[2J\uFFFD\uFFFD\uFFFD");
	assert_made(text_printable("0123456789abcdef", 10), "012345…def");
	assert_made(text_command_line("sh\0-c\0it's\0", 11), "sh -c 'it'\\''s'");
}

TEST(cpu_lists_may_have_gaps)
{
	scoped(vec) id_vec cpus = proc_parse_cpu_list("1-2,5,8-9\n");

	assert_int_equal(cpus.count, 5);
	assert_memory_equal(cpus.items, ((uint32_t[]){ 1, 2, 5, 8, 9 }), 5 * sizeof(uint32_t));
}

TEST(names_are_demangled_unless_they_would_explode)
{
	char *bomb = xstrdup("_Z1fI1AIiiE");

	assert_made(demangle("_ZN2at4_ops2mm4callERKNS_6TensorES4_"), "at::_ops::mm::call");
	assert_made(demangle("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
	assert_made(demangle("memcpy@GLIBC_2.14"), "memcpy");
	/* Each template argument is a pair of the one before. */
	for (const char *id = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *id; id++)
		bomb = reconcat(bomb, bomb,
				fixture_keep(fx, string_printf("S0_IS%c_S%c_E", *id, *id)), NULL);
	bomb = reconcat(bomb, bomb, "Evv", NULL);
	assert_made(demangle(bomb), fixture_keep(fx, bomb));
}

TEST(a_selector_tells_a_file_from_a_namespace)
{
	scoped(selector) struct selector bare = {};
	scoped(selector) struct selector filed = {};
	struct error err;

	assert_int_equal(selector_parse(&bare, "at::native::*", &err), 0);
	assert_null(bare.file);
	assert_int_equal(selector_parse(&filed, "lib/x.so:at::mm", &err), 0);
	assert_string_equal(filed.file, "lib/x.so");
	assert_string_equal(filed.glob, "at::mm");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(figures_have_three_digits_and_a_unit),
		IN_FIXTURE(printable_text_cannot_drive_a_terminal),
		IN_FIXTURE(cpu_lists_may_have_gaps),
		IN_FIXTURE(names_are_demangled_unless_they_would_explode),
		IN_FIXTURE(a_selector_tells_a_file_from_a_namespace),
	};

	return RUN_TESTS(tests);
}
