/*
 * The reports of the example capture, against the copies in tests/golden. After a change that is
 * meant to alter them, run `make golden`, and read the difference before you commit it.
 */
#include "support/synthetic.h"

/* The command writes to standard output what tests/golden/NAME should hold. */
static void assert_golden(struct fixture *fx, const char *name, const char *command)
{
	synth_save_example(fx, "opscope.ops");
	must(fx, "set -e; export TZ=UTC; { %s; } >%s", command, name);
	if (getenv("REWRITE_GOLDEN"))
		must(fx, "cp %s \"$OPSCOPE_TESTS/golden/\"", name);
	if (run(fx, "diff -u \"$OPSCOPE_TESTS/golden/%s\" %s", name, name) != 0) {
		fprintf(stderr, "%.8000s%s", fx->out, fx->err);
		fail_msg("%s has changed; if it was meant to, run `make golden`", name);
	}
}

TEST(text_is_as_kept)
{
	assert_golden(fx, "report.txt", "opscope report -f text");
}

TEST(markdown_is_as_kept)
{
	assert_golden(fx, "report.md", "opscope report -f markdown");
}

TEST(json_is_as_kept)
{
	assert_golden(fx, "report.json", "opscope report -f json");
}

/* The tables are those that the command offers when it refuses a name. A refusal is kept too. */
TEST(every_csv_table_is_as_kept)
{
	assert_golden(
		fx, "tables.csv",
		"tables=$(opscope report -f csv --table '?' 2>&1 | "
		"sed -nE 's/.* one of (.*), not .*/\\1/p' | tr -d ,) || true; test \"$tables\"; "
		"for table in $tables; do "
		"echo \"# $table\"; opscope report -q -f csv --table $table 2>&1 || test $? = 1; "
		"done");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(text_is_as_kept),
		IN_FIXTURE(markdown_is_as_kept),
		IN_FIXTURE(json_is_as_kept),
		IN_FIXTURE(every_csv_table_is_as_kept),
	};

	return RUN_TESTS(tests);
}
