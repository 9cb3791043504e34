// calls nested     20 calls of outer(), which sleeps 2 ms and calls inner() twice, for 1 ms each
// calls throw|jump 1,000 calls of risky(), half of which leave by an exception or by longjmp
// calls spin       300 ms of CPU in busy(), called 10 times
// calls tiny N     N calls of tiny(), and one of slow() for every 50,000
// calls paced N    N rounds of 100 calls of brief(), and one of slow(); prints how many of the
// first
//                  found a breakpoint in it
#include <csetjmp>
#include <stdexcept>

#include "workload.h"

namespace ops
{
KEEP void inner()
{
	usleep(1000);
}

KEEP void outer()
{
	inner();
	usleep(2000);
	inner();
}

KEEP int risky(int turn, std::jmp_buf *escape)
{
	if (turn % 2 && escape)
		std::longjmp(*escape, 1); // NOLINT(cert-err52-cpp): that is what is tested
	if (turn % 2)
		throw std::runtime_error("odd");
	return turn;
}

KEEP int guard(int turn, bool jumps)
{
	std::jmp_buf escape;

	if (setjmp(escape)) // NOLINT(cert-err52-cpp)
		return -1;
	try {
		return risky(turn, jumps ? &escape : nullptr);
	} catch (const std::runtime_error &) {
		return -1;
	}
}

KEEP void busy()
{
	burn(30);
}

KEEP void nothing()
{
}

// It keeps a register across a call, so it begins with a push.
KEEP long tiny(long value)
{
	nothing();
	return value + 1;
}

KEEP void slow()
{
	burn(1);
}
KEEP void brief()
{
	for (int i = 0; i < 20000; i++)
		__asm__ volatile("");
}

} // namespace ops

static long call_tiny(long count)
{
	long sum = 0;

	for (long i = 0; i < count; i++) {
		sum = ops::tiny(sum);
		if (i % 50000 == 0)
			ops::slow();
	}
	return sum;
}

static long call_paced(long rounds)
{
	const int breakpoint = 0xcc, brief_bytes = 16;
	long probed = 0;

	for (long round = 0; round < rounds; round++) {
		ops::slow();
		for (int i = 0; i < 100; i++) {
			probed += memchr((void *)ops::brief, breakpoint, brief_bytes) != nullptr;
			ops::brief();
		}
	}
	return probed;
}

int main(int argc, char **argv)
{
	bool is_risky = is_mode(argc, argv, "throw") || is_mode(argc, argv, "jump");
	long sum = 0;

	pause_at("ready");
	for (int i = 0; i < 20 && is_mode(argc, argv, "nested"); i++)
		ops::outer();
	for (int i = 0; i < 1000 && is_risky; i++)
		sum += ops::guard(i, is_mode(argc, argv, "jump"));
	for (int i = 0; i < 10 && is_mode(argc, argv, "spin"); i++)
		ops::busy();
	if (is_mode(argc, argv, "tiny"))
		sum = call_tiny(argument(argc, argv, 2, 1));
	if (is_mode(argc, argv, "paced"))
		sum = call_paced(argument(argc, argv, 2, 1));
	pause_at("done");
	printf("%ld\n", sum);
	return 0;
}
