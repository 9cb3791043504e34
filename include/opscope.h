/*
 * Optional annotations for opscope, for C and C++ on x86-64 Linux. It needs no library.
 *
 *   OPSCOPE_SCOPE(name);                 times the rest of the enclosing block
 *   OPSCOPE_START(name); OPSCOPE_STOP(); the same by hand, nested, on one thread
 *   OPSCOPE_WORK(flops, bytes);          adds to what the innermost scope has done
 *   OPSCOPE_ALLOC(name, block, bytes);   a block of the `custom` pool
 *   OPSCOPE_FREE(block);
 *   OPSCOPE_INSTANT(name);
 *   OPSCOPE_COUNTER(name, value);
 *   if (OPSCOPE_IS_ON()) ...             for work that only an annotation needs
 *
 * A name is any C string. With no recorder, each costs one test of a variable, and evaluates none
 * of its arguments. On other systems, or with OPSCOPE_DISABLE defined, they compile to nothing.
 */
#ifndef OPSCOPE_H
#define OPSCOPE_H

#ifdef __cplusplus
#define OPSCOPE_AS_(type, value) static_cast<type>(value)
#else
#define OPSCOPE_AS_(type, value) ((type)(value))
#endif

#if defined(__linux__) && defined(__x86_64__) && defined(__GNUC__) && !defined(OPSCOPE_DISABLE)

/* The kernel raises it while there are probes. Each program or library has its own. */
__attribute__((weak, visibility("hidden"),
	       section(".probes"))) volatile unsigned short opscope_semaphore;

#define OPSCOPE_IS_ON() __builtin_expect(opscope_semaphore != 0, 0)

/* A USDT site: a nop, and a note that says where it is. "?" drops the note with an unused copy. */
#define OPSCOPE_SITE_(name, first, second, third)                                              \
	__asm__ __volatile__("1: nop\n"                                                        \
			     ".pushsection .note.stapsdt, \"?\", @note\n"                      \
			     ".balign 4\n"                                                     \
			     ".long 8, 3f - 2f, 3\n"                                           \
			     ".asciz \"stapsdt\"\n"                                            \
			     "2: .quad 1b, 0, opscope_semaphore\n"                             \
			     ".asciz \"opscope\", \"" name "\", \"8@%%rdi 8@%%rsi 8@%%rdx\"\n" \
			     "3: .balign 4\n"                                                  \
			     ".popsection" ::"D"(first),                                       \
			     "S"(second), "d"(third)                                           \
			     : "memory")

#define OPSCOPE_INLINE_ static __inline__ __attribute__((always_inline, artificial, unused))

/* A probe cannot bring a page in, and nothing else may ever read a literal. */
OPSCOPE_INLINE_ const char *opscope_touch_(const char *name)
{
	const volatile char *at = name;

	while (at && *at)
		at++;
	return name;
}

OPSCOPE_INLINE_ unsigned long opscope_bits_(double value)
{
	unsigned long bits;

	__builtin_memcpy(&bits, &value, sizeof(bits));
	return bits;
}

#define OPSCOPE_IF_ON_(name, first, second, third)                 \
	do {                                                       \
		if (OPSCOPE_IS_ON())                               \
			OPSCOPE_SITE_(name, first, second, third); \
	} while (0)

OPSCOPE_INLINE_ int opscope_enter_(const char *name)
{
	OPSCOPE_SITE_("start", opscope_touch_(name), 0UL, 0UL);
	return 1;
}

OPSCOPE_INLINE_ void opscope_leave_(const int *has_entered)
{
	if (__builtin_expect(*has_entered, 0))
		OPSCOPE_SITE_("stop", 0UL, 0UL, 0UL);
}

#define OPSCOPE_JOIN_(a, b) a##b
#define OPSCOPE_GUARD_(number) OPSCOPE_JOIN_(opscope_scope_, number)
#define OPSCOPE_SCOPE(name)                                                                      \
	const int OPSCOPE_GUARD_(__COUNTER__) __attribute__((cleanup(opscope_leave_), unused)) = \
		OPSCOPE_IS_ON() && opscope_enter_(name)

#else

#define OPSCOPE_IS_ON() 0
#define OPSCOPE_IF_ON_(name, first, second, third) \
	((void)sizeof(first), (void)sizeof(second), (void)sizeof(third))
#define OPSCOPE_SCOPE(name) (void)sizeof(name)
#define opscope_touch_(name) (name)
#define opscope_bits_(value) (value)

#endif

#define OPSCOPE_START(name) OPSCOPE_IF_ON_("start", opscope_touch_(name), 0UL, 0UL)
#define OPSCOPE_STOP() OPSCOPE_IF_ON_("stop", 0UL, 0UL, 0UL)
#define OPSCOPE_WORK(flops, bytes)                                \
	OPSCOPE_IF_ON_("work", OPSCOPE_AS_(unsigned long, flops), \
		       OPSCOPE_AS_(unsigned long, bytes), 0UL)
#define OPSCOPE_ALLOC(name, block, bytes)                                  \
	OPSCOPE_IF_ON_("alloc", OPSCOPE_AS_(const volatile void *, block), \
		       OPSCOPE_AS_(unsigned long, bytes), opscope_touch_(name))
#define OPSCOPE_FREE(block) \
	OPSCOPE_IF_ON_("free", OPSCOPE_AS_(const volatile void *, block), 0UL, 0UL)
#define OPSCOPE_INSTANT(name) OPSCOPE_IF_ON_("instant", opscope_touch_(name), 0UL, 0UL)
#define OPSCOPE_COUNTER(name, value)                                                               \
	OPSCOPE_IF_ON_("counter", opscope_touch_(name), opscope_bits_(OPSCOPE_AS_(double, value)), \
		       0UL)

#endif
