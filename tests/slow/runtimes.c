/* Runtimes with large downloads, and compiled models, each against its own profiler. */
#include "support/reports.h"

#define PYTHON_OF(environment) "\"$OPSCOPE_CACHE/" environment "/bin/python\" "
#define JAX_TRAIN ML "jax_train.py 15"
#define KERAS_TRAIN(steps) \
	PYTHON_OF("tensorflow") ML "keras_train.py " #steps " --tf-profiler peer.json"
#define DISTILGPT2                                                                \
	"env TORCHINDUCTOR_CACHE_DIR=\"$OPSCOPE_CACHE/torchinductor\" " PYTHON ML \
	"distilgpt2.py --torch-profiler peer.json"
#define EXACT "--ops all --heap off --tensors off"

/* The peer's figure for one of our rows. */
typedef double peer_time(const cJSON *peers, const cJSON *ours);

static const cJSON *peers_of(struct fixture *fx)
{
	return parse(fx, read_file(fx, "peer.json"));
}

/* Each side's shares are of the operators that both have. */
static void compare_top_shares(const cJSON *report, const cJSON *peers, peer_time *time_of)
{
	const cJSON *ops = at(report, "ops"), *ours;
	double peer_total = 0;

	cJSON_ArrayForEach(ours, ops) {
		peer_total += time_of(peers, ours);
	}
	for (int i = 0; i < MIN(cJSON_GetArraySize(ops), 10); i++) {
		ours = cJSON_GetArrayItem(ops, i);
		print_message("%s: %.3f, and its profiler's %.3f\n", text(ours, "name"),
			      number(ours, "share"), time_of(peers, ours) / peer_total);
		assert_between(number(ours, "share") - time_of(peers, ours) / peer_total, -0.03,
			       0.03);
	}
}

/* TensorFlow's profiler calls a node "name:Type", and JAX's as we do. */
static const cJSON *peer_of_node(const cJSON *peers, const cJSON *ours, const cJSON *node)
{
	const char *name = text(ours, "name");
	scoped(memory) char *key = starts_with(name, "tf::")
					   ? concat(text(node, "name"), name + strlen("tf:"), NULL)
					   : xstrdup(text(node, "name"));

	return cJSON_GetObjectItemCaseSensitive(peers, key);
}

static double time_of_nodes(const cJSON *peers, const cJSON *ours)
{
	const cJSON *nodes = at(ours, "nodes"), *node;
	double total_ns = 0;

	cJSON_ArrayForEach(node, nodes) {
		if (peer_of_node(peers, ours, node))
			total_ns += number(peer_of_node(peers, ours, node), "total_ns");
	}
	return total_ns;
}

/* Every node that the peer has must be ours too. TensorFlow's leaves out eager calls. */
static void compare_node_counts(const cJSON *report, const cJSON *peers)
{
	const cJSON *ops = at(report, "ops"), *ours, *node;
	int compared = 0;

	cJSON_ArrayForEach(ours, ops) {
		const cJSON *nodes = at(ours, "nodes");

		cJSON_ArrayForEach(node, nodes) {
			const cJSON *peer = peer_of_node(peers, ours, node);

			/* An eager call is named by its type, as a graph's node can be too. */
			if (peer &&
			    strcmp(text(node, "name"), text(ours, "name") + strlen("tf::")) == 0)
				assert_true(number(node, "calls") >= number(peer, "calls"));
			else if (peer)
				assert_figure(node, "calls", number(peer, "calls"));
			compared += peer != NULL;
		}
	}
	assert_true(compared > 100);
	assert_int_equal(compared, cJSON_GetArraySize(peers));
}

/* JAX's profiler times only the calling thread, so the shares are compared without a pool. */
static void check_jax(struct fixture *fx, const char *python)
{
	const char *workload = fixture_keep(
		fx, concat("env NPROC=1 ", python, JAX_TRAIN " --jax-profiler peer.json", NULL));
	const cJSON *report = record_loop(fx, EXACT, workload);

	compare_node_counts(report, peers_of(fx));
	report = record_loop(fx, "", workload);
	compare_top_shares(report, peers_of(fx), time_of_nodes);
}

TEST(jax_is_as_its_profiler_has_it)
{
	check_jax(fx, PYTHON_OF("science"));
}

static const char *newest_jax(struct fixture *fx)
{
	if (run(fx, "test -d \"$OPSCOPE_CACHE/jax\""))
		skip_because("the newest JAX needs a newer Python, from micromamba");
	return PYTHON_OF("jax");
}

TEST(a_jaxlib_with_llvms_strings_is_too)
{
	check_jax(fx, newest_jax(fx));
}

/* The pool's two threads do nothing else. */
TEST(xlas_pool_works_for_its_operators_and_its_kernels_have_names)
{
	const cJSON *report = record_loop(
		fx, "--heap off",
		fixture_keep(fx, concat("env NPROC=2 ", newest_jax(fx), JAX_TRAIN, NULL)));
	const cJSON *threads = at(report, "waits.threads"), *thread;
	double busy_ns = 0;

	cJSON_ArrayForEach(thread, threads) {
		if (strcmp(text(thread, "name"), "tf_XLAEigen") == 0)
			busy_ns += number(thread, "on_cpu_ns") + number(thread, "runqueue_ns");
	}
	assert_between(number(report, "ops_total.self_ns") / busy_ns, 0.8, 1.1);
	assert_between(stack_share(fx, "", "*;xla::cpu::Worker::Parallelize*;*_fusion*"), 0.1, 1);
}

TEST(keras_is_as_tensorflows_profiler_has_it)
{
	const cJSON *report = record_loop(fx, EXACT, KERAS_TRAIN(10));

	compare_node_counts(report, peers_of(fx));
	report = record_loop(fx, "", KERAS_TRAIN(300));
	compare_top_shares(report, peers_of(fx), time_of_nodes);
}

/* It puts "graph_0_" before a fused kernel's name. */
static double time_of_torch_operator(const cJSON *peers, const cJSON *ours)
{
	scoped(memory) char *kernel = concat("graph_0_", text(ours, "name"), NULL);
	const cJSON *peer = cJSON_GetObjectItem(peers, text(ours, "name"))
				    ?: cJSON_GetObjectItem(peers, kernel);

	return peer ? number(peer, "self_us") : 0;
}

static void compare_torch_counts(struct fixture *fx, const char *way)
{
	const cJSON *report =
		record_loop(fx, EXACT, fixture_keep(fx, concat(DISTILGPT2 " 3 --by ", way, NULL)));
	const cJSON *ops = at(report, "ops"), *peers = at(peers_of(fx), "ops"), *ours;

	cJSON_ArrayForEach(ours, ops) {
		double calls = number(ours, "counted_calls");

		/* Its profiler never sees size, and counts arange again where that calls its `out`
		 * form. */
		if (calls && !strstr("aten::size aten::arange", text(ours, "name")) &&
		    calls != number(at(peers, text(ours, "name")), "calls"))
			fail_msg("%s has %.0f calls, and its profiler's %.0f", text(ours, "name"),
				 calls, number(at(peers, text(ours, "name")), "calls"));
	}
	assert_true(number(report, "ops_total.calls") > 100);
}

static void check_distilgpt2(struct fixture *fx, const char *way)
{
	const cJSON *report;

	compare_torch_counts(fx, way);
	report = record_loop(fx, "", fixture_keep(fx, concat(DISTILGPT2 " 20 --by ", way, NULL)));
	compare_top_shares(report, at(peers_of(fx), "ops"), time_of_torch_operator);
}

TEST(eager_distilgpt2_is_as_torch_profiler_has_it)
{
	check_distilgpt2(fx, "eager");
}

TEST(scripted_distilgpt2_is_as_torch_profiler_has_it)
{
	check_distilgpt2(fx, "script");
}

TEST(compiled_distilgpt2_is_as_torch_profiler_has_it)
{
	check_distilgpt2(fx, "compile");
}

TEST(ctranslate2s_passes_are_counted_and_its_operators_are_sampled)
{
	const cJSON *report = record_loop(fx, "", PYTHON_OF("tensorflow") ML "ct2_encode.py 100");

	assert_figure(op(report, "ctranslate2::layers::TransformerEncoder::operator()"), "calls",
		      100);
	/* Its linear layers have 96% of its FLOPs. */
	assert_between(number(op(report, "ct2::Gemm"), "share"), 0.6, 0.96);
	assert_unknown(op(report, "ct2::Gemm"), "calls");
}

TEST(numbas_code_has_its_functions_name_and_whole_stacks)
{
	record_loop(fx, "", PYTHON_OF("tensorflow") ML "numba_loop.py 60");
	assert_between(
		stack_share(fx, "", "_start;*;step (numba_loop.py:*;__main__::count_halvings*"),
		0.9, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(jax_is_as_its_profiler_has_it),
		TIMING_TEST(a_jaxlib_with_llvms_strings_is_too),
		TIMING_TEST(xlas_pool_works_for_its_operators_and_its_kernels_have_names),
		TIMING_TEST(keras_is_as_tensorflows_profiler_has_it),
		TIMING_TEST(eager_distilgpt2_is_as_torch_profiler_has_it),
		TIMING_TEST(scripted_distilgpt2_is_as_torch_profiler_has_it),
		TIMING_TEST(compiled_distilgpt2_is_as_torch_profiler_has_it),
		TIMING_TEST(ctranslate2s_passes_are_counted_and_its_operators_are_sampled),
		TIMING_TEST(numbas_code_has_its_functions_name_and_whole_stacks),
	};

	return RUN_TESTS(tests);
}
