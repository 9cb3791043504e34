/* What `make dist` and `make gpu-pack` have made, on systems older and newer than this one. */
#include "support/reports.h"

#define BUILD "\"$WORKLOADS\"/../../"
#define PORTABLE BUILD "portable/opscope "
#define OLD_GLIBC "\"$OPSCOPE_CACHE\"/portable/glibc"
#define IN_DEBIAN "\"$OPSCOPE_TESTS\"/support/in-root \"$OPSCOPE_CACHE\"/debian-%d "
#define INSTALL_DEB "dpkg -i /build/dist/*.deb"

static void need_old_glibc(struct fixture *fx)
{
	if (run(fx, "command -v micromamba") != 0)
		skip_because("without micromamba, there is no glibc 2.28 to link against");
}

TEST(it_needs_only_glibc_2_28)
{
	need_old_glibc(fx);
	assert_string_equal(must(fx,
				 "objdump -p " PORTABLE "| awk '$1 == \"NEEDED\" { print $2 }' | "
				 "grep -v ld-linux | sort"),
			    "libc.so.6\nlibdl.so.2\nlibm.so.6\nlibpthread.so.0\n");
	assert_string_equal(must(fx, "{ nm -Du " PORTABLE "| grep -o '@.*'; echo @GLIBC_2.28; } | "
				     "sort -V | sed -n '1s/[0-9].*//p; $p'"),
			    "@GLIBC_\n@GLIBC_2.28\n");
	assert_string_equal(must(fx, "dpkg-deb -f " BUILD "dist/*.deb Depends"),
			    "libc6 (>= 2.28)\n");
	must(fx, "test -f " BUILD "dist/*-py3-none-manylinux_2_28_x86_64.whl");
	assert_string_equal(
		must(fx, OLD_GLIBC
		     "/lib64/ld-2.28.so --library-path " OLD_GLIBC "/lib64 " PORTABLE
		     "report \"$OPSCOPE_TESTS/fixtures/0.1.0/peak.capture\" >old; "
		     "opscope "
		     "report \"$OPSCOPE_TESTS/fixtures/0.1.0/peak.capture\" | diff - old"),
		"");
}

TEST(each_download_is_small_and_the_wheel_has_no_python)
{
	assert_string_equal(must(fx,
				 "find " BUILD "dist -type f ! -name '*relink*' -size -10000000c "
				 "| sed 's/.*[.]//' | sort"),
			    "deb\ngz\nwhl\n");
	must(fx, "/usr/bin/python3 -m zipfile -l " BUILD "dist/*.whl >list");
	assert_contains(read_file(fx, "list"), "/licenses/copyright");
	assert_null(strstr(read_file(fx, "list"), ".py"));
}

static void check_each_package(struct fixture *fx, int debian)
{
	static const char *const installs[] = {
		"PIP_BREAK_SYSTEM_PACKAGES=1 pip install --no-index /build/dist/*.whl",
		"tar -xf /build/dist/*-linux-x86_64.tar.gz -C /usr/local --strip-components=1",
		INSTALL_DEB,
	};
	const long line = strtol(
		must(fx, "grep -n '# spins$' \"$OPSCOPE_TESTS/workloads/frames.py\""), NULL, 10);

	for (size_t i = 0; i < ARRAY_SIZE(installs); i++) {
		const cJSON *report;

		must(fx,
		     IN_DEBIAN "'rm -f r.json; %s; opscope record -q --heap off --report r.json -- "
			       "python3 /tests/workloads/frames.py top'",
		     debian, installs[i]);
		report = parse(fx, read_file(fx, "r.json"));
		assert_string_equal(text(report, "cpu.python_lines.0.file"),
				    "/tests/workloads/frames.py");
		assert_int_equal(number(report, "cpu.python_lines.0.line"), line);
	}
}

TEST(each_package_installs_and_records_python_on_debian_11)
{
	need_old_glibc(fx);
	check_each_package(fx, 11);
}

TEST(each_package_installs_and_records_python_on_debian_13)
{
	check_each_package(fx, 13);
}

TEST(the_command_has_the_groups_of_the_user_of_sudo)
{
	need_old_glibc(fx);
	assert_string_equal(must(fx,
				 IN_DEBIAN
				 "'" INSTALL_DEB " >/dev/null; useradd -u 4321 -U -G video ada; "
				 "SUDO_UID=4321 SUDO_GID=$(id -g ada) opscope record -q -- id -Gn'",
				 11),
			    "ada video\n");
}

/* Returns whether a push arrived, on a host whose only certificate is in that file. */
static bool pushes_trusting(struct fixture *fx, int port, const char *path, const char *options)
{
	/* The configuration is one that this OpenSSL could not follow. */
	must(fx,
	     IN_DEBIAN
	     "'rm -rf pushed a /etc/ssl/certs; install -D cert %s; "
	     "printf \"%%s\\n\" openssl_conf=a [a] providers=b [b] absent=c [c] activate=1 "
	     ">/etc/ssl/openssl.cnf; /build/portable/opscope agent --listen 0 -o a "
	     "--period 1s --push https://127.0.0.1:%d %s -- "
	     "python3 /tests/workloads/frames.py top'",
	     13, path, port, options);
	return access("pushed", F_OK) == 0;
}

TEST(tls_trusts_the_certificates_of_each_distribution)
{
	struct child *server;
	int port;

	must(fx, "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a "
		 "-addext subjectAltName=IP:127.0.0.1 -keyout key -out cert");
	server = start(fx, "/usr/bin/python3 \"$OPSCOPE_TESTS/doubles/pyroscope.py\" cert key");
	port = (int)strtol(child_await(fx, server, "port "), NULL, 10);
	assert_false(pushes_trusting(fx, port, "/etc/other.pem", ""));
	assert_contains(fx->err, "certificate");
	assert_true(pushes_trusting(fx, port, "/etc/other.pem", "--ca-file /etc/other.pem"));
	assert_true(pushes_trusting(fx, port, "/etc/ssl/certs/ca-certificates.crt", ""));
	assert_true(pushes_trusting(fx, port, "/etc/pki/tls/certs/ca-bundle.crt", ""));
	assert_true(pushes_trusting(fx, port, "/etc/ssl/ca-bundle.pem", ""));
}

TEST(the_injected_libraries_load_beside_glibc_2_28)
{
	need_old_glibc(fx);
	build(fx, "gcc", "allocate.c",
	      "-fno-builtin --sysroot=" OLD_GLIBC " -B" OLD_GLIBC "/usr/lib64 -L" OLD_GLIBC
	      "/usr/lib64 "
	      "-Wl,--disable-new-dtags,-rpath," OLD_GLIBC "/lib64,--dynamic-linker=" OLD_GLIBC
	      "/lib64/ld-2.28.so -o old");
	must(fx, PORTABLE "record -q --heap sampled --report r.json -- ./old peak");
	assert_string_equal(text(parse(fx, read_file(fx, "r.json")), "memory.heap.status"),
			    "estimated");
	assert_true(number(parse(fx, read_file(fx, "r.json")), "memory.heap.peak_bytes") > MIB);

	/* It is linked to bind every symbol at once, so loading it finds any that is missing. */
	must(fx, "LD_PRELOAD=" BUILD "nvtx.so ./old peak");
	assert_null(strstr(fx->err, "nvtx.so"));
	must(fx, "LD_PRELOAD=" BUILD "device-time.so ./old peak");
	assert_null(strstr(fx->err, "device-time.so"));
}

TEST(it_can_be_linked_again_with_a_changed_library)
{
	must(fx, "tar -xf " BUILD "dist/*-relink.tar.gz --strip-components=1");
	assert_string_equal(must(fx, "ls sources/*.dsc | sed 's/.*[/]//; s/_.*//' | xargs"),
			    "elfutils libiberty libmicrohttpd libunistring\n");
	must(fx, "dpkg-source --no-check -x sources/libiberty_*.dsc source && "
		 "sed -i '$a __attribute__((constructor)) static void mark(void) { "
		 "puts(\"changed\"); }' "
		 "source/libiberty/xstrdup.c && "
		 "gcc -c -DHAVE_STRING_H -include stdio.h -Isource/include "
		 "source/libiberty/xstrdup.c && "
		 "ar r lib/libiberty.a xstrdup.o && ./relink");
	assert_contains(must(fx, "./opscope --version"), "changed\nopscope ");
}

TEST(the_gpu_tests_run_on_a_bare_host_and_say_what_they_skip)
{
	need_old_glibc(fx);
	must(fx, "cp \"$OPSCOPE_TESTS/../tools/gpu-tests/send\" .");
	must(fx, IN_DEBIAN "'./send /build/opscope-gpu-tests.tar.gz results'", 11);
	assert_contains(must(fx, "head -n 1 results/summary.txt"), "can record");
	assert_contains(
		read_file(fx, "results/summary.txt"),
		"Skipped pytorchs_operators_are_counted: this host's Python has no PyTorch");
	assert_contains(read_file(fx, "results/tests.log"), "OK ] nvml_gives_energy");
	assert_contains(
		must(fx,
		     "tar -xf results/captures.tar.gz; "
		     "opscope report -f json captures/graphs_products_and_collectives/opscope.ops"),
		"ncclAllReduce");
	assert_string_equal(must(fx, "find " BUILD "opscope-gpu-tests.tar.gz -size +20M"), "");
}

TEST(the_gpu_tests_stop_where_nothing_can_be_recorded)
{
	assert_int_equal(run(fx, "\"$OPSCOPE_TESTS/../tools/gpu-tests/send\" " BUILD
				 "opscope-gpu-tests.tar.gz results "
				 "setpriv --reuid=65534 --regid=65534 --clear-groups"),
			 2);
	assert_contains(read_file(fx, "results/summary.txt"), "cannot record here");
	assert_contains(read_file(fx, "results/summary.txt"), "sudo");
	assert_contains(read_file(fx, "results/host.txt"), "opscope doctor");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(it_needs_only_glibc_2_28),
		IN_FIXTURE(each_download_is_small_and_the_wheel_has_no_python),
		IN_FIXTURE(each_package_installs_and_records_python_on_debian_11),
		IN_FIXTURE(each_package_installs_and_records_python_on_debian_13),
		IN_FIXTURE(the_command_has_the_groups_of_the_user_of_sudo),
		IN_FIXTURE(tls_trusts_the_certificates_of_each_distribution),
		IN_FIXTURE(the_injected_libraries_load_beside_glibc_2_28),
		IN_FIXTURE(it_can_be_linked_again_with_a_changed_library),
		IN_FIXTURE(the_gpu_tests_run_on_a_bare_host_and_say_what_they_skip),
		IN_FIXTURE(the_gpu_tests_stop_where_nothing_can_be_recorded),
	};

	return RUN_TESTS(tests);
}
