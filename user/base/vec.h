/* A growing array. Zeroed, it is empty. Growing moves its items. */
#pragma once

#include "base/util.h"

#define vec(type)                \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

static inline void *vec_grown(void *items, size_t *capacity, size_t wanted, size_t item_bytes)
{
	if (items && wanted <= *capacity)
		return items;
	*capacity = MAX(wanted, *capacity + *capacity / 2 + 8);
	return xrealloc(items, *capacity * item_bytes);
}

#define vec_item_bytes(v) sizeof(typeof((v)->items[0]))

#define vec_reserve(v, wanted) \
	((v)->items = vec_grown((v)->items, &(v)->capacity, wanted, vec_item_bytes(v)))

/* Appends a value, or a braced initializer, and gives a pointer to it. */
#define vec_push(v, ...)                                     \
	({                                                   \
		typeof((v)->items[0]) pushed_ = __VA_ARGS__; \
		vec_reserve(v, (v)->count + 1);              \
		(v)->items[(v)->count] = pushed_;            \
		&(v)->items[(v)->count++];                   \
	})

#define vec_append(v, source, added)                                                         \
	({                                                                                   \
		size_t added_ = (added);                                                     \
		vec_reserve(v, (v)->count + added_);                                         \
		if (added_)                                                                  \
			memcpy((v)->items + (v)->count, source, added_ * vec_item_bytes(v)); \
		(v)->count += added_;                                                        \
	})

#define vec_insert(v, index, item)                                   \
	({                                                           \
		size_t at_ = (index);                                \
		vec_push(v, item);                                   \
		memmove((v)->items + at_ + 1, (v)->items + at_,      \
			((v)->count - 1 - at_) * vec_item_bytes(v)); \
		(v)->items[at_] = (item);                            \
	})

#define vec_remove(v, index, removed)                                          \
	({                                                                     \
		size_t at_ = (index), removed_ = (removed);                    \
		(v)->count -= removed_;                                        \
		if (removed_)                                                  \
			memmove((v)->items + at_, (v)->items + at_ + removed_, \
				((v)->count - at_) * vec_item_bytes(v));       \
	})

#define vec_last(v) (&(v)->items[(v)->count - 1])

#define vec_sort(v, compare) \
	((v)->count ? qsort((v)->items, (v)->count, vec_item_bytes(v), compare) : (void)0)

/* In a vec sorted by field, how many items have it at or below the limit. */
#define vec_count_until(v, field, limit)                            \
	({                                                          \
		size_t low_ = 0;                                    \
		for (size_t high_ = (v)->count; low_ < high_;) {    \
			size_t middle_ = low_ + (high_ - low_) / 2; \
			if ((v)->items[middle_].field <= (limit))   \
				low_ = middle_ + 1;                 \
			else                                        \
				high_ = middle_;                    \
		}                                                   \
		low_;                                               \
	})

#define vec_free(v) (free((v)->items), memset(v, 0, sizeof(*(v))))

#define vec_for_each(item, v) \
	for (__auto_type(item) = (v)->items; (item) && (item) < (v)->items + (v)->count; (item)++)

/* `scoped(vec)` works for any vec, since its items come first. */
#define vec_cleanup memory_cleanup

typedef vec(uint8_t) byte_vec;
typedef vec(uint32_t) id_vec;
