/* What the budget learns of a process's operators, before it moves some to windows. */
#include "sources/operators/ops_use.h"
#include "support/fixture.h"

#define PROCESS 7
#define STEPS 40

/* Each is a group, and its own name key. */
enum {
	SETUP = 1,
	EACH_STEP,
	PAIRED,
	IN_PROMPTS,
	FREQUENT,
	OPERATORS
};

static void call(struct ops_use *use, uint32_t name, int times, uint64_t self_ns)
{
	struct operator_use *called = ops_use_add_operator(use, name, PROCESS, name, SHOWS_NOTHING);

	while (times--) {
		ops_use_add_call(called, self_ns);
		ops_use_add_totals(
			use, PROCESS,
			&(struct node_totals){ .name_key = name, .calls = 1, .total_ns = self_ns });
	}
}

static void take(struct ops_use *use, struct group_use *by_group)
{
	scoped(vec) group_use_vec uses = ops_use_take(use, PROCESS);

	vec_for_each(each, &uses)
		by_group[each->group] = *each;
}

TEST(only_an_operator_at_even_intervals_bounds_windows)
{
	struct group_use found[OPERATORS] = {};
	struct ops_use use = {};

	call(&use, SETUP, 4, 1000);
	for (int step = 0; step < STEPS; step++) {
		call(&use, PAIRED, 2, 1000);
		call(&use, IN_PROMPTS, step % 16 ? 0 : 6, 1000);
		call(&use, FREQUENT, step % 16 ? 100 : 150, 1000);
		call(&use, EACH_STEP, 1, step == 9 ? 20 * NS_PER_MS : 3000);
	}
	take(&use, found);
	assert_int_equal(found[SETUP].boundary_key, 0);
	assert_int_equal(found[IN_PROMPTS].boundary_key, 0);
	assert_int_equal(found[PAIRED].boundary_key, PAIRED);
	assert_int_equal(found[EACH_STEP].boundary_key, EACH_STEP);
	assert_int_equal(found[EACH_STEP].boundary_calls, STEPS);
	assert_int_equal(found[EACH_STEP].least_self_ns, 3000);
	ops_use_cleanup(&use);
}

TEST(late_calls_of_a_moved_operator_are_no_gap)
{
	scoped(table) struct table moved = {};
	struct group_use found[OPERATORS] = {};
	struct ops_use use = {};

	call(&use, FREQUENT, 1, 1000);
	table_get(&moved, &(uint32_t){ FREQUENT }, bool);
	ops_use_note_moved(&use, PROCESS, &moved);
	for (int step = 0; step < STEPS; step++) {
		call(&use, EACH_STEP, 1, 1000);
		call(&use, FREQUENT, step ? 0 : 2000, 1000);
	}
	take(&use, found);
	assert_int_equal(found[EACH_STEP].boundary_key, EACH_STEP);
	ops_use_cleanup(&use);
}

TEST(calls_of_shapes_that_are_not_yet_described_count_once)
{
	const struct node_totals described = { .name_key = EACH_STEP, .calls = 10 };
	struct node_totals undescribed = { .name_key = EACH_STEP, .calls = 5 };
	struct group_use found[OPERATORS] = {};
	struct ops_use use = {};

	ops_use_add_operator(&use, EACH_STEP, PROCESS, EACH_STEP, SHOWS_NOTHING);
	for (int round = 0; round < 2; round++) {
		ops_use_add_totals(&use, PROCESS, &described);
		ops_use_add_totals(&use, PROCESS, &undescribed);
		take(&use, found);
		assert_int_equal(found[EACH_STEP].calls, round ? 2 : 15);
		undescribed.calls += 2;
	}
	ops_use_cleanup(&use);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(only_an_operator_at_even_intervals_bounds_windows),
		IN_FIXTURE(late_calls_of_a_moved_operator_are_no_gap),
		IN_FIXTURE(calls_of_shapes_that_are_not_yet_described_count_once),
	};

	return RUN_TESTS(tests);
}
