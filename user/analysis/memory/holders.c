#include "analysis/memory/holders.h"

#include <math.h>

#define MAX_BYTES_PER_S 1e18 /* so that a forged capture's rate is still a whole number */
#define MIN_RISE_BYTES (1 << 20)
/* A name gives way to its attributes if one has most of it, and they have nearly all. */
#define MOST 0.5
#define NEARLY_ALL 0.8

struct census_entry {
	size_t census; /* an index */
	uint64_t bytes;
	uint64_t objects;
};

/* What a name's attributes have of some figure of it. */
struct parts {
	double largest;
	double sum;
};

struct name_history {
	struct holder holder;
	struct name_history *parent; /* it is earlier in the table */
	vec(struct census_entry) entries;
	struct parts bytes_of_parts;
	struct parts rates_of_parts;
	bool gives_way; /* to its attributes or variables, as do all of its parents */
};

struct census_history {
	struct record record;
	vec(struct object_type_sum) types;
};

struct process_holders {
	vec(struct census_history) censuses;
	struct table names; /* struct name_history, by name */
	double leaked_bytes_per_s;
};

/* The censuses that are compared. The last is the one that is shown. */
struct window {
	size_t first;
	size_t last;
	double resident_bytes_per_s; /* 0 unless they are of a time of steady growth */
};

/* Two functions can have one name, and their variables are then summed. */
static void add_holder(struct process_holders *process, const struct record *record)
{
	const typeof(record->holder) *holder = &record->holder;
	struct name_history *parent = table_find(&process->names, &holder->parent);
	struct name_history *name = table_get(&process->names, &holder->name, struct name_history);
	size_t census = process->censuses.count - 1;

	if (!name->entries.count)
		name->parent = parent;
	if (!name->entries.count || vec_last(&name->entries)->census != census)
		vec_push(&name->entries, { census });
	vec_last(&name->entries)->bytes += holder->bytes;
	vec_last(&name->entries)->objects += holder->objects;
	name->holder =
		(struct holder){ record->process, holder->name, holder->type, holder->contents };
}

void holders_add(struct holders *holders, const struct record *record)
{
	struct process_holders *process =
		table_get(&holders->by_process, &record->process, struct process_holders);

	if (record->type == RECORD_CENSUS)
		vec_push(&process->censuses, { *record });
	else if (process->censuses.count && record->type == RECORD_HOLDER)
		add_holder(process, record);
	else if (process->censuses.count)
		vec_push(&vec_last(&process->censuses)->types,
			 { record->object_type.name, record->object_type.bytes,
			   record->object_type.objects });
}

static const struct record *census_at(const struct process_holders *process, size_t index)
{
	return &process->censuses.items[index].record;
}

static size_t fullest_from(const struct process_holders *process, size_t first)
{
	size_t fullest = first;

	for (size_t i = first; i < process->censuses.count; i++) {
		if (census_at(process, i)->census.bytes >=
		    census_at(process, fullest)->census.bytes)
			fullest = i;
	}
	return fullest;
}

/*
 * While resident memory grows, the window is that time. It ends at the fuller of the last two
 * censuses, as the last may have met the program letting go. Otherwise it ends at the fullest.
 */
static struct window choose_window(const struct process_holders *process,
				   const struct footprint *footprint)
{
	uint64_t span_ns = footprint->growth.span_ns, end_ns = footprint->work_end_ns;
	struct window window = { .last = fullest_from(process, MAX(process->censuses.count, 2) - 2),
				 .resident_bytes_per_s = footprint->growth.bytes_per_s };

	while (window.first < window.last &&
	       census_at(process, window.first)->time_ns + span_ns + span_ns / 8 < end_ns)
		window.first++;
	if (window.first < window.last &&
	    census_at(process, window.last)->time_ns + span_ns * 2 / 3 >= end_ns && span_ns)
		return window;
	return (struct window){ .last = fullest_from(process, 0) };
}

/*
 * A name that a census lacks was small then, or had gone by another name, so only the censuses that
 * have it are compared. One of them can be low, if a short container moved as it was read.
 */
static void measure(struct name_history *name, const struct process_holders *process,
		    struct window window)
{
	const struct census_entry *first = NULL, *last = NULL;
	struct holder *holder = &name->holder;
	size_t steps = 0, rises = 0;
	bool has_just_risen = false;
	double rise_bytes, span_ns;

	vec_for_each(entry, &name->entries) {
		if (entry->census < window.first || entry->census > window.last ||
		    (entry->census < window.last &&
		     census_at(process, entry->census)->census.is_cut))
			continue;
		has_just_risen = last && entry->bytes > last->bytes;
		rises += has_just_risen;
		steps += last != NULL;
		first = first ?: entry;
		last = entry;
	}
	if (!last || last->census != window.last)
		return;
	holder->bytes = last->bytes;
	holder->objects = last->objects;
	holder->time_ns = census_time_ns(census_at(process, last->census));
	span_ns =
		(double)holder->time_ns - (double)census_time_ns(census_at(process, first->census));
	rise_bytes = (double)last->bytes - (double)first->bytes;
	holder->bytes_per_s = span_ns > 0 && !census_at(process, last->census)->census.is_cut
				      ? fmin(rise_bytes / span_ns * NS_PER_S, MAX_BYTES_PER_S)
				      : NAN;
	/* One rise could be chance, unless it is also most of the rise in resident memory. */
	holder->is_leak =
		window.resident_bytes_per_s && has_just_risen && 3 * rises >= 2 * steps &&
		rise_bytes >= MIN_RISE_BYTES &&
		holder->bytes_per_s > (steps > 1 ? 0 : MOST * window.resident_bytes_per_s);
}

static void add_part(struct parts *parts, double figure)
{
	parts->largest = fmax(parts->largest, figure);
	parts->sum += figure;
}

static bool is_told_by(const struct parts *parts, double whole)
{
	return parts->largest > MOST * whole && parts->sum >= NEARLY_ALL * whole;
}

static void choose_rows(struct holders *holders, struct process_holders *process)
{
	table_for_each(struct name_history, name, &process->names) {
		if (name->parent)
			add_part(&name->parent->bytes_of_parts, (double)name->holder.bytes);
		if (name->parent && name->holder.is_leak)
			add_part(&name->parent->rates_of_parts, name->holder.bytes_per_s);
	}
	table_for_each(struct name_history, name, &process->names) {
		const struct holder *holder = &name->holder;

		if (!holder->bytes || (name->parent && !name->parent->gives_way))
			continue;
		/* A module or a function's locals, which have no type, are only where names are. */
		name->gives_way =
			!holder->type ||
			(holder->is_leak
				 ? is_told_by(&name->rates_of_parts, holder->bytes_per_s)
				 : is_told_by(&name->bytes_of_parts, (double)holder->bytes));
		if (name->gives_way)
			continue;
		vec_push(&holders->rows, *holder);
		process->leaked_bytes_per_s += holder->is_leak ? holder->bytes_per_s : 0;
	}
}

static int compare_rows(const void *left, const void *right)
{
	const struct holder *a = left, *b = right;

	return FIRST_OF(COMPARE(b->is_leak, a->is_leak),
			a->is_leak ? COMPARE(b->bytes_per_s, a->bytes_per_s)
				   : COMPARE(b->bytes, a->bytes),
			COMPARE(a->process, b->process), COMPARE(a->name, b->name));
}

static int compare_types(const void *left, const void *right)
{
	const struct object_type_sum *a = left, *b = right;

	return COMPARE(b->bytes, a->bytes) ?: COMPARE(a->name, b->name);
}

void holders_finish(struct holders *holders, const struct footprints *footprints)
{
	scoped(table) struct table types = {};

	table_for_each(struct process_holders, process, &holders->by_process) {
		struct window window;

		if (!process->censuses.count)
			continue;
		window = choose_window(process,
				       footprints_find(footprints, census_at(process, 0)->process));
		table_for_each(struct name_history, name, &process->names)
			measure(name, process, window);
		choose_rows(holders, process);
		vec_push(&holders->censuses, census_at(process, window.last));
		vec_for_each(type, &process->censuses.items[window.last].types) {
			struct object_type_sum *sum =
				table_get(&types, &type->name, struct object_type_sum);

			*sum = (struct object_type_sum){ type->name, sum->bytes + type->bytes,
							 sum->objects + type->objects };
		}
	}
	table_for_each(const struct object_type_sum, sum, &types)
		vec_push(&holders->by_type, *sum);
	vec_sort(&holders->by_type, compare_types);
	vec_sort(&holders->rows, compare_rows);
}

double holders_share_of_growth(const struct holders *holders, const struct footprint *footprint)
{
	const struct process_holders *process =
		table_find(&holders->by_process, &footprint->process);

	return process && process->leaked_bytes_per_s
		       ? process->leaked_bytes_per_s / footprint->growth.bytes_per_s
		       : 0;
}

void holders_cleanup(struct holders *holders)
{
	table_for_each(struct process_holders, process, &holders->by_process) {
		table_for_each(struct name_history, name, &process->names)
			vec_free(&name->entries);
		table_clear(&process->names);
		vec_for_each(census, &process->censuses)
			vec_free(&census->types);
		vec_free(&process->censuses);
	}
	table_clear(&holders->by_process);
	vec_free(&holders->rows);
	vec_free(&holders->by_type);
	vec_free(&holders->censuses);
}
