/* Names, figures and lists as text. */
#include "base/text.h"

#include "base/proc.h"
#include "base/shorten.h"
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

TEST(shortening_keeps_the_users_part_of_a_name)
{
	assert_made(text_shorten("/opt/environments/ml/bin/python /srv/jobs/train.py --lr 1", 40),
		    "…/python /srv/jobs/train.py --lr 1");
	assert_made(text_shorten("std::vector<std::pair<int, long>>::push_back", 30),
		    "std::vector<…>::push_back");
	assert_made(text_shorten("at::native::cpu::Packer::multiply", 22), "…::Packer::multiply");
	assert_made(text_shorten("a_long_function_of_a_library < Model.forward (model.py:17)", 35),
		    "a_long_func…ibrary < …(model.py:17)");
	assert_made(text_shorten("short < main", 12), "short < main");
}

/* Names are untrusted, so any mix of the marks that shortening looks for must be safe. */
TEST(a_shortened_name_always_fits)
{
	static const char *const pieces[] = {
		"<", ">", "::", "/", " < ", "(", "name", "\u00e9", " "
	};
	unsigned int seed = 17;

	for (int i = 0; i < 3000; i++) {
		size_t max_columns = 2 + rand_r(&seed) % 40;
		scoped(memory) char *name = xstrdup("");
		scoped(memory) char *shown = NULL;

		for (int count = rand_r(&seed) % 40; count > 0; count--)
			name = reconcat(name, name, pieces[rand_r(&seed) % ARRAY_SIZE(pieces)],
					NULL);
		shown = text_shorten(name, max_columns);
		assert_in_range(text_columns(shown), 0, max_columns);
		assert_null(strstr(shown, "\uFFFD"));
		if (text_columns(name) <= max_columns)
			assert_string_equal(shown, name);
	}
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
		IN_FIXTURE(shortening_keeps_the_users_part_of_a_name),
		IN_FIXTURE(a_shortened_name_always_fits),
		IN_FIXTURE(cpu_lists_may_have_gaps),
		IN_FIXTURE(names_are_demangled_unless_they_would_explode),
		IN_FIXTURE(a_selector_tells_a_file_from_a_namespace),
	};

	return RUN_TESTS(tests);
}
