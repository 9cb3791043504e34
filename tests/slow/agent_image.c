/* The agent's Containerfile and DaemonSet. The image is built here, and runs in a guest. */
#include "support/reports.h"

#define ROOT "\"$OPSCOPE_TESTS\"/../"
#define MANIFEST ROOT "packaging/opscope-agent.daemonset.yaml"
#define TOOLS "\"$OPSCOPE_CACHE\"/kubernetes/bin/"
#define VALIDATE TOOLS "kubernetes-validate --strict "
#define PODMAN                                                                         \
	"podman --root \"$PWD/storage\" --runroot \"$PWD/run\" --tmpdir \"$PWD/run\" " \
	"--storage-driver vfs --cgroup-manager cgroupfs --events-backend none "

TEST(the_manifest_fits_the_schema_of_kubernetes_and_a_misspelt_one_does_not)
{
	assert_contains(must(fx, VALIDATE MANIFEST), "passed for resource daemonset/opscope-agent");
	must(fx, "sed 's/# runtimeClassName/runtimeClassName/; s/# - --push/- --push/' " MANIFEST
		 " >all.yaml; ! cmp all.yaml " MANIFEST);
	assert_contains(must(fx, VALIDATE "-k 1.25 all.yaml"), "passed for resource");
	must(fx, "sed s/hostPID/hostPid/ " MANIFEST " >misspelt.yaml");
	assert_int_not_equal(run(fx, VALIDATE "misspelt.yaml"), 0);
	assert_contains(fx->out, "'hostPid' was unexpected");
}

/* The base is a bare Debian with no sources for apt, so nothing is fetched. It leaves "root". */
static void build_image(struct fixture *fx)
{
	must(fx,
	     "tar -C \"$OPSCOPE_CACHE\"/debian-13 --exclude ./etc/apt/sources.list --exclude "
	     "'./dev/*' --exclude './var/lib/apt/lists/*' --exclude ./usr/share/locale --exclude "
	     "./usr/share/doc -c . | " PODMAN "import -q - base");
	must(fx, PODMAN "build --isolation chroot --layers=false --pull-never --build-arg "
			"BASE=localhost/base -t agent -f " ROOT "packaging/Containerfile "
			"\"$WORKLOADS\"/../../dist");
	must(fx, "mv \"$(" PODMAN "image mount agent)\" root");
	must(fx, "test -s root/etc/ssl/certs/ca-certificates.crt && ! ls root/tmp/*.deb");
}

static const char *flag_if(const cJSON *value, const char *path, const char *flag)
{
	return cJSON_IsTrue(at(value, path)) ? flag : "";
}

/* What a kubelet would make of the pod, as a command of Podman's. */
static const char *command_of_pod(struct fixture *fx, const cJSON *pod, const char *entrypoint)
{
	const cJSON *container = at(pod, "containers.0"), *item;
	const cJSON *mounts = at(container, "volumeMounts"), *arguments = at(container, "args");
	char *command = concat(
		"podman run --name agent", flag_if(pod, "hostPID", " --pid=host"),
		flag_if(pod, "hostNetwork", " --network=host --uts=host"),
		flag_if(container, "securityContext.privileged", " --privileged --cgroupns=host"),
		NULL);

	cJSON_ArrayForEach(item, mounts) {
		const cJSON *volume = row(pod, "volumes", "name", text(item, "name"));

		command = reconcat(command, command, " -v ", text(volume, "hostPath.path"), ":",
				   text(item, "mountPath"),
				   cJSON_IsTrue(cJSON_GetObjectItem(item, "readOnly")) ? ":ro" : "",
				   NULL);
	}
	command = reconcat(command, command, " --rootfs $PWD/root:O ", entrypoint, NULL);
	cJSON_ArrayForEach(item, arguments)
		command = reconcat(command, command, " ", item->valuestring, NULL);
	return fixture_keep(fx, command);
}

TEST(the_image_records_the_host_when_it_is_run_as_the_manifest_says)
{
	const cJSON *manifest = parse(
		fx, must(fx, TOOLS "python -c 'import json, sys, yaml; "
				   "json.dump(yaml.safe_load(sys.stdin), sys.stdout)' <" MANIFEST));
	const cJSON *pod = at(manifest, "spec.template.spec"), *report;
	const char *entrypoint;

	build_image(fx);
	entrypoint =
		must(fx, PODMAN "image inspect --format '{{index .Config.Entrypoint 0}}' agent "
				"| tr -d '\\n'");
	must(fx,
	     "GUEST_MODULES=overlay GUEST_SCRATCH=out " ROOT "tools/guest-run 6.12 "
	     "\"$OPSCOPE_TESTS\"/support/run-pod %.0f %s",
	     number(pod, "containers.0.ports.0.containerPort"),
	     command_of_pod(fx, pod, entrypoint));
	assert_contains(read_file(fx, "out/metrics"), "namespace=\"prod\",pod=\"model-0\"} 1\n");
	report = parse(fx, must(fx, "opscope report -f json out/agent"));
	assert_true(number(row(report, "cpu.functions", "function", "heavy"), "self_ns") > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(the_manifest_fits_the_schema_of_kubernetes_and_a_misspelt_one_does_not),
		IN_FIXTURE(the_image_records_the_host_when_it_is_run_as_the_manifest_says),
	};

	return RUN_TESTS(tests);
}
