/* Wrappers of malloc, new and the like. Each calls the function that it has taken the place of. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>

#include "sampling.h"

#define EXPORT __attribute__((visibility("default")))

static struct {
	void *(*malloc)(size_t);
	void (*free)(void *);
	void *(*calloc)(size_t, size_t);
	void *(*realloc)(void *, size_t);
	void *(*memalign)(size_t, size_t);
	void *(*aligned_alloc)(size_t, size_t);
	int (*posix_memalign)(void **, size_t, size_t);
	void *(*valloc)(size_t);
	void *(*pvalloc)(size_t);
} next;

static __thread volatile bool is_finding; /* dlsym is declared never to call back */

/* In older glibcs dlsym allocates, and copes if that fails. */
static void *find_next(const char *name)
{
	void *found;

	if (is_finding)
		return NULL;
	is_finding = true;
	found = dlsym(RTLD_NEXT, name);
	is_finding = false;
	return found;
}

#define HAS_NEXT(name) (!UNLIKELY(!next.name) || (next.name = find_next(#name)))

/* Found now, as a later dlsym would clear a pending dlerror. Earlier callers find their own. */
__attribute__((constructor)) static void find_all(void)
{
	(void)(HAS_NEXT(malloc) && HAS_NEXT(free) && HAS_NEXT(calloc) && HAS_NEXT(realloc) &&
	       HAS_NEXT(posix_memalign) && HAS_NEXT(aligned_alloc) && HAS_NEXT(memalign));
}

/*
 * An allocator may call itself through us, and only the outermost call counts. If new throws, the
 * flag stays set until the exception's own malloc.
 */
static __thread bool is_inside;

#define COUNTED(call, size_bytes)                                                      \
	({                                                                             \
		size_t stream_ = THIS_STREAM();                                        \
		bool is_nested_ = is_inside;                                           \
		void *block_;                                                          \
		is_inside = true;                                                      \
		block_ = (call);                                                       \
		is_inside = false;                                                     \
		UNLIKELY(is_nested_ || !block_) || sampling_skips(stream_, size_bytes) \
			? block_                                                       \
			: sampling_take(stream_, block_, size_bytes);                  \
	})

/* NOLINTBEGIN(bugprone-macro-parentheses): it is a definition */
#define ALLOCATOR(name, parameters, arguments, size_bytes)                               \
	EXPORT void *name parameters                                                     \
	{                                                                                \
		return HAS_NEXT(name) ? COUNTED(next.name arguments, size_bytes) : NULL; \
	}

/* NOLINTEND(bugprone-macro-parentheses) */

static __attribute__((noinline)) void *malloc_slowly(size_t stream, size_t size)
{
	void *block = HAS_NEXT(malloc) ? next.malloc(size) : NULL;
	bool is_nested = is_inside;

	is_inside = false;
	return is_nested || !block || sampling_skips(stream, size)
		       ? block
		       : sampling_take(stream, block, size);
}

/* No allocator's malloc calls another of these, so it needs no guard, and can end in a jump. */
EXPORT void *malloc(size_t size)
{
	size_t stream = THIS_STREAM();

	if (UNLIKELY(is_inside || !next.malloc) || !sampling_skips(stream, size))
		return malloc_slowly(stream, size);
	return next.malloc(size);
}

ALLOCATOR(calloc, (size_t count, size_t size), (count, size), count *size)
ALLOCATOR(memalign, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(valloc, (size_t size), (size), size)
ALLOCATOR(pvalloc, (size_t size), (size), size)

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
	int result = ENOMEM;

	if (HAS_NEXT(posix_memalign))
		COUNTED((result = next.posix_memalign(block, alignment, size)) ? NULL : *block,
			size);
	return result;
}

static __attribute__((noinline)) void free_slowly(void *block)
{
	if (sampling_may_have(block))
		sampling_drop(block);
	if (HAS_NEXT(free))
		next.free(block);
}

EXPORT void free(void *block)
{
	if (sampling_may_have(block) || UNLIKELY(!next.free))
		free_slowly(block);
	else
		next.free(block);
}

INLINE void *resize(void *old, size_t size)
{
	struct sample sample = sampling_may_have(old) ? sampling_drop(old) : (struct sample){};
	void *block = HAS_NEXT(realloc) ? COUNTED(next.realloc(old, size), size) : NULL;

	if (!block && size && sample.block)
		sampling_restore(sample);
	return block;
}

EXPORT void *realloc(void *old, size_t size)
{
	return resize(old, size);
}

/* On overflow, realloc is given a size that makes it fail and set errno. */
EXPORT void *reallocarray(void *old, size_t count, size_t size)
{
	size_t total;

	return resize(old, __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total);
}

/*
 * C++'s own new and delete call malloc and free, and are counted there. Those of jemalloc and its
 * like do not, and are counted here. Every form has at most three integer arguments.
 */
typedef void *operator_function(size_t first, size_t second, size_t third);

struct form {
	operator_function *next;
	bool is_counted_here;
};

static const void *library_of(const void *address)
{
	Dl_info info = {};

	dladdr(address, &info);
	return info.dli_fbase;
}

/* Looks in a library that is loaded, and in those that it needs. */
static void *find_in(const char *path, const char *name)
{
	void *library = path && *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	void *found = library ? dlsym(library, name) : NULL;

	if (library)
		dlclose(library);
	return found && library_of(found) != library_of(&next) ? found : NULL;
}

struct library_search {
	size_t skipped;
	const char *path;
};

static int take_path(struct dl_phdr_info *library, size_t size_bytes, void *context)
{
	struct library_search *search = context;

	search->path = library->dlpi_name;
	return !search->skipped--;
}

/* dlopen within the callback would take the loader's locks in the wrong order. */
static void *find_in_any(const char *name)
{
	struct library_search search = {};
	void *found = NULL;

	for (size_t i = 1; !found && dl_iterate_phdr(take_path, &search); search.skipped = i++)
		found = find_in(search.path, name);
	return found;
}

/*
 * A C++ library that was loaded for one plugin alone is found only through that plugin, which a
 * tail call hides. The first to be found serves all plugins, so that new and delete always match.
 */
static void *find_local(const char *name, const void *caller)
{
	static const char *first_path;
	Dl_info info = {};
	void *found = find_in(first_path, name);

	dladdr(caller, &info);
	found = found ?: find_in(info.dli_fname, name) ?: find_in_any(name);
	if (!found || !dladdr(found, &info))
		__builtin_trap(); /* the program could not have been linked */
	dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD); /* it must outlive its plugin */
	first_path = first_path ?: info.dli_fname;
	return found;
}

static __attribute__((noinline, cold)) void find_form(struct form *form, const char *name,
						      const void *caller)
{
	void *found = dlsym(RTLD_NEXT, name);

	if (!found) {
		found = find_local(name, caller);
		dlerror();
	}
	form->is_counted_here = HAS_NEXT(malloc) && library_of(found) == library_of(next.malloc);
	__atomic_store_n(&form->next, found, __ATOMIC_RELEASE);
}

#define OPERATOR(name, action)                                                \
	EXPORT void *name(size_t first, size_t second, size_t third)          \
	{                                                                     \
		static struct form form;                                      \
		if (UNLIKELY(!__atomic_load_n(&form.next, __ATOMIC_ACQUIRE))) \
			find_form(&form, #name, __builtin_return_address(0)); \
		if (form.is_counted_here) {                                   \
			action;                                               \
		}                                                             \
		return form.next(first, second, third);                       \
	}

#define NEW(name) OPERATOR(name, return COUNTED(form.next(first, second, third), first))
#define DELETE(name) \
	OPERATOR(name, if (sampling_may_have((void *)first)) sampling_drop((void *)first))

/* clang-format off */
#define OPERATORS(make, drop)                                                            \
	NEW(make) NEW(make##RKSt9nothrow_t)                                                 \
	NEW(make##St11align_val_t) NEW(make##St11align_val_tRKSt9nothrow_t)                 \
	DELETE(drop) DELETE(drop##m) DELETE(drop##RKSt9nothrow_t)                   \
	DELETE(drop##St11align_val_t) DELETE(drop##mSt11align_val_t)                  \
	DELETE(drop##St11align_val_tRKSt9nothrow_t)

OPERATORS(_Znwm, _ZdlPv)
OPERATORS(_Znam, _ZdaPv)
/* clang-format on */

/* Otherwise AddressSanitizer refuses to start behind another library. */
EXPORT const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
