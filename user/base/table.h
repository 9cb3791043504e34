/*
 * A hash table from keys of any length to values that never move. Zeroed, it is empty. Keys are
 * compared as bytes, so a struct used as one must have no padding. Iteration is in insertion order.
 */
#pragma once

#include <stddef.h>

struct table {
	struct table_entry *head;
};

void *table_find_bytes(const struct table *table, const void *key, size_t key_bytes);

/* Finds the key's value, or adds a zeroed one. */
void *table_get_bytes(struct table *table, const void *key, size_t key_bytes, size_t value_bytes);

#define table_find(table, key) table_find_bytes(table, key, sizeof(typeof(*(key))))
#define table_get(table, key, type) \
	((type *)table_get_bytes(table, key, sizeof(typeof(*(key))), sizeof(type)))

/* The key of a value, followed by a NUL. */
const void *table_key(const void *value);

size_t table_count(const struct table *table);
void table_remove(struct table *table, void *value);
void table_clear(struct table *table);
void *table_first(const struct table *table);
void *table_next(const void *value);

/* The body may remove the current value. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot have them */
#define table_for_each(type, value, table)                                                    \
	for (type * (value) = table_first(table), *value##_next = table_next(value); (value); \
	     (value) = value##_next, value##_next = table_next(value))
/* NOLINTEND(bugprone-macro-parentheses) */

#define table_cleanup table_clear
