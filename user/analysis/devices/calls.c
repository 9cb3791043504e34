#include "analysis/devices/calls.h"

#include "file_type.h"

struct member_key {
	struct call_group *group;
	uint64_t key;
};

static const struct call_sum nothing;

static void add_sum(struct call_sum *sum, const struct call_sum *added)
{
	sum->calls += added->calls;
	sum->errors += added->errors;
	sum->total_ns += added->total_ns;
	sum->max_ns = MAX(sum->max_ns, added->max_ns);
	sum->bytes += added->bytes;
	sum->flops += added->flops;
	sum->unsized += added->unsized;
}

static void add_member(struct table *members, struct call_group *group, uint32_t key,
		       const struct call_sum *added)
{
	struct call_sum *sum =
		table_get(members, (&(struct member_key){ group, key }), struct call_sum);

	sum->key = key;
	add_sum(sum, added);
}

void calls_add(struct calls *calls, const struct record *record)
{
	const typeof(record->calls) *call = &record->calls;
	struct call_sum added = { 0,
				  call->calls,
				  MIN(call->errors, call->calls),
				  call->total_ns,
				  call->max_ns,
				  call->bytes,
				  call->flops,
				  call->unsized };
	uint32_t name = call->kind == CALLS_FILE || call->kind == CALLS_COPY ? 0 : call->name;
	struct call_group *group;

	if (call->kind >= CALL_KINDS)
		return;
	group = table_get(&calls->by_key, (&(uint32_t[]){ call->kind, call->subject, name }),
			  struct call_group);
	group->subject = call->subject;
	group->name = name;
	group->file_type = call->variant;
	group->has_scaled_sites |= call->is_scaled;
	if (call->stack) {
		add_member(&calls->sites, group, call->stack, &added);
		return;
	}
	add_sum(&group->sum, &added);
	add_sum(&calls->totals[call->kind], &added);
	add_member(&calls->parts, group, call->kind == CALLS_FILE ? call->name : call->variant,
		   &added);
}

static int compare_sums(const void *left, const void *right)
{
	const struct call_sum *a = left, *b = right;

	return COMPARE(b->total_ns, a->total_ns) ?: COMPARE(b->calls, a->calls) ?: COMPARE(a->key, b->key);
}

static int compare_keys(const void *left, const void *right)
{
	return COMPARE(((const struct call_sum *)left)->key, ((const struct call_sum *)right)->key);
}

static int compare_groups(const void *left, const void *right)
{
	const struct call_group *a = *(void *const *)left, *b = *(void *const *)right;

	return FIRST_OF(compare_sums(&a->sum, &b->sum), COMPARE(a->subject, b->subject),
			COMPARE(a->name, b->name));
}

static struct call_group *group_of(const struct call_sum *member)
{
	return ((const struct member_key *)table_key(member))->group;
}

void calls_finish(struct calls *calls, const struct operators *operators,
		  const struct dictionary *dictionary)
{
	scoped(table) struct table by_operator = {};

	table_for_each(const struct call_sum, part, &calls->parts)
		vec_push(&group_of(part)->parts, *part);
	table_for_each(const struct call_sum, site, &calls->sites) {
		uint32_t name = operators_outermost(operators, dictionary, site->key);

		vec_push(&group_of(site)->sites, *site);
		if (name)
			add_member(&by_operator, group_of(site), name, site);
	}
	table_for_each(const struct call_sum, part, &by_operator)
		vec_push(&group_of(part)->operators, *part);
	table_for_each(struct call_group, group, &calls->by_key) {
		vec_sort(&group->parts, compare_keys);
		vec_sort(&group->sites, compare_sums);
		vec_sort(&group->operators, compare_sums);
		if (group->sum.calls)
			vec_push(&calls->groups[*(const uint32_t *)table_key(group)], group);
	}
	for (int i = 0; i < CALL_KINDS; i++)
		vec_sort(&calls->groups[i], compare_groups);
}

void calls_cleanup(struct calls *calls)
{
	table_for_each(struct call_group, group, &calls->by_key) {
		vec_free(&group->parts);
		vec_free(&group->sites);
		vec_free(&group->operators);
	}
	for (int i = 0; i < CALL_KINDS; i++)
		vec_free(&calls->groups[i]);
	table_clear(&calls->by_key);
	table_clear(&calls->parts);
	table_clear(&calls->sites);
}

const struct call_sum *call_group_part(const struct call_group *group, uint32_t key)
{
	vec_for_each(part, &group->parts) {
		if (part->key == key)
			return part;
	}
	return &nothing;
}

const struct call_sum *call_group_operation(const struct call_group *group,
					    const struct dictionary *dictionary, const char *name)
{
	vec_for_each(part, &group->parts) {
		if (strcmp(dictionary_string(dictionary, part->key), name) == 0)
			return part;
	}
	return &nothing;
}

const char *file_type_name(uint32_t type)
{
	switch (type) {
	case FILE_TYPE_REGULAR:
		return "file";
	case FILE_TYPE_PIPE:
		return "pipe";
	case FILE_TYPE_SOCKET:
		return "socket";
	case FILE_TYPE_DEVICE:
	case FILE_TYPE_BLOCK_DEVICE:
		return "device";
	default:
		return "other";
	}
}
