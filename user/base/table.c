#include "base/table.h"

#include "base/util.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Most keys are a number or two, and with their size known these need no call. */
#define BY_SIZE(size_bytes, operation, ...)                \
	((size_bytes) == 8    ? operation(__VA_ARGS__, 8)  \
	 : (size_bytes) == 4  ? operation(__VA_ARGS__, 4)  \
	 : (size_bytes) == 16 ? operation(__VA_ARGS__, 16) \
			      : operation(__VA_ARGS__, size_bytes))
#define HASH_FUNCTION(key, length, hash) ((hash) = BY_SIZE(length, XXH3_64bits, key))
#define HASH_KEYCMP(a, b, length) (!BY_SIZE(length, IS_SAME, a, b))
#define IS_SAME(a, b, length) (memcmp(a, b, length) == 0)
#include <uthash.h>

struct table_entry {
	UT_hash_handle hh;
	uint64_t value[]; /* then the key */
};

static struct table_entry *entry_of(const void *value)
{
	return (struct table_entry *)((char *)value - offsetof(struct table_entry, value));
}

static void *value_of(struct table_entry *entry)
{
	return entry ? entry->value : NULL;
}

__attribute__((flatten)) void *table_find_bytes(const struct table *table, const void *key,
						size_t key_bytes)
{
	struct table_entry *entry;

	HASH_FIND(hh, table->head, key, key_bytes, entry);
	return value_of(entry);
}

__attribute__((flatten)) void *table_get_bytes(struct table *table, const void *key,
					       size_t key_bytes, size_t value_bytes)
{
	size_t key_offset = roundup(value_bytes, sizeof(uint64_t));
	struct table_entry *entry;
	unsigned int hash;
	void *own_key;

	HASH_VALUE(key, key_bytes, hash);
	HASH_FIND_BYHASHVALUE(hh, table->head, key, key_bytes, hash, entry);
	if (entry)
		return entry->value;
	entry = xcalloc(1, sizeof(*entry) + key_offset + key_bytes + 1);
	own_key = memcpy((char *)entry->value + key_offset, key, key_bytes);
	HASH_ADD_KEYPTR_BYHASHVALUE(hh, table->head, own_key, key_bytes, hash, entry);
	return entry->value;
}

const void *table_key(const void *value)
{
	return entry_of(value)->hh.key;
}

size_t table_count(const struct table *table)
{
	return HASH_COUNT(table->head);
}

void table_remove(struct table *table, void *value)
{
	struct table_entry *entry = entry_of(value);

	HASH_DELETE(hh, table->head, entry);
	free(entry);
}

void table_clear(struct table *table)
{
	struct table_entry *entry = table->head;

	HASH_CLEAR(hh, table->head);
	while (entry) {
		struct table_entry *next = entry->hh.next;

		free(entry);
		entry = next;
	}
}

void *table_first(const struct table *table)
{
	return value_of(table->head);
}

void *table_next(const void *value)
{
	return value ? value_of(entry_of(value)->hh.next) : NULL;
}
