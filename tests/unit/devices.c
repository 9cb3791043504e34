/* What needs hardware to arise: vendors' ioctls, and engines' busy time. */
#include <sys/ioctl.h>

#include "sources/gpu/drm.h"
#include "sources/gpu/gpu_commands.h"
#include "support/fixture.h"

static struct command_meaning decode(const char *vendor, uint8_t number, const uint64_t *before,
				     const uint64_t *after)
{
	struct ioctl_event event = { .file = { 7, .driver = GPU_DRM },
				     .command = _IOWR('d', number, uint64_t[4]) };

	memcpy(event.before, before, 32);
	memcpy(event.after, after, 32);
	return gpu_command_decode(&event, vendor);
}

static void a_number_means_what_its_vendor_says(void **state)
{
	const uint64_t none[4] = {};
	struct command_meaning amd =
		decode("amdgpu", 0x40, (uint64_t[4]){ 4096 }, (uint64_t[4]){ 9 });
	struct command_meaning intel = decode("i915", 0x5b, none, (uint64_t[4]){ 8192, 5 });
	struct command_meaning xe =
		decode("xe", 0x41, none, (uint64_t[4]){ 0, 65536, 0, 6ULL << 32 });

	assert_true(amd.effect == EFFECT_ALLOCATES && amd.size_bytes == 4096 && amd.handle == 9);
	assert_true(intel.size_bytes == 8192 && intel.handle == 5 && intel.scope == 7);
	assert_true(xe.size_bytes == 65536 && xe.handle == 6);
	assert_string_equal(decode("amdgpu", 0x44, none, none).name, "AMDGPU_CS");
	assert_int_equal(decode("amdgpu", 0x44, none, none).effect, EFFECT_NONE);
	assert_null(decode("nouveau", 0x44, none, none).name);
}

static void add_busy(void *total, const char *engine, uint64_t busy_ns, uint64_t measured_ns)
{
	assert_true(strcmp(engine, "amdgpu 0000:03:00.0 gfx") == 0 ||
		    strcmp(engine, "xe rcs") == 0);
	*(uint64_t *)total += busy_ns;
}

#define AMD(ns)                                                                                 \
	"drm-driver:\tamdgpu\ndrm-pdev:\t0000:03:00.0\ndrm-client-id:\t4\ndrm-engine-capacity-" \
	"gfx:\t2\ndrm-engine-gfx:\t" #ns " ns\n"
#define XE(busy, all)                                                                              \
	"drm-driver: xe\ndrm-client-id: 2\ndrm-cycles-rcs: " #busy "\ndrm-total-cycles-rcs: " #all \
	"\n"

static void an_engine_is_counted_once_for_each_client_and_never_backwards(void **state)
{
	scoped(table) struct table seen = {};
	uint64_t total_ns = 0;

	drm_read_engines(&seen, AMD(5000), 100, add_busy, &total_ns);
	drm_read_engines(&seen, AMD(5700), 1100, add_busy, &total_ns);
	drm_read_engines(&seen, AMD(5700), 1100, add_busy, &total_ns);
	drm_read_engines(&seen, AMD(5600), 2100, add_busy, &total_ns);
	drm_read_engines(&seen, AMD(5800), 3100, add_busy, &total_ns);
	assert_int_equal(total_ns, 800 / 2);
	drm_read_engines(&seen, XE(10, 100), 1000, add_busy, &total_ns);
	drm_read_engines(&seen, XE(35, 200), 5000, add_busy, &total_ns);
	assert_int_equal(total_ns, 800 / 2 + 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_number_means_what_its_vendor_says),
		cmocka_unit_test(an_engine_is_counted_once_for_each_client_and_never_backwards),
	};

	return RUN_TESTS(tests);
}
