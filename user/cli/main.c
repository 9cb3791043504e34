#include <fcntl.h>

#include "base/owner.h"
#include "cli/cli.h"
#include "stacks/elf/source_lines.h"
#include "version.h"

static const char help[] =
	"Usage: opscope COMMAND [OPTION...]\n"
	"Says where an unmodified Linux program's time and memory go.\n"
	"\n"
	"Commands:\n"
	"  record    profile a command or running processes, and write a capture (needs root)\n"
	"  report    render a capture as text, HTML, JSON, a trace and more\n"
	"  view      open a capture's report in a browser\n"
	"  diff      say what got slower or bigger between two captures\n"
	"  top       show a live view in the terminal (needs root)\n"
	"  dump      print where every thread is now, without stopping any (needs root)\n"
	"  sweep     measure one workload across CPUs, memory, GPUs and input sizes (needs root)\n"
	"  agent     record without end, and export to Prometheus and Pyroscope (needs root)\n"
	"  env       print the variables that let a service's GPU kernels be timed later\n"
	"  doctor    say what this host can measure, and how to mend the rest\n"
	"\n"
	"Examples:\n"
	"  sudo opscope record -- python train.py\n"
	"  sudo opscope record -p 4242 -d 10s --report profile.json\n"
	"  opscope report opscope.ops -o report.html\n"
	"\n"
	"`opscope COMMAND --help` lists a command's options, and --version prints the version.\n";

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
} commands[] = { { "record", record_main }, { "report", report_main }, { "view", view_main },
		 { "diff", diff_main },	    { "top", top_main },       { "sweep", sweep_main },
		 { "agent", agent_main },   { "dump", dump_main },     { "doctor", doctor_main },
		 { "env", env_main } };

static bool is_any(const char *word, const char *a, const char *b, const char *c)
{
	return strcmp(word, a) == 0 || strcmp(word, b) == 0 || strcmp(word, c) == 0;
}

/* If one stayed closed, a file of ours would get its number, and then our messages. */
static void fill_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY | O_CLOEXEC);
	}
}

int main(int argc, char **argv)
{
	struct error err;

	fill_standard_descriptors();
	xmalloc_set_program_name("opscope");
	argp_err_exit_status = EXIT_USAGE;
	if (argc < 2) {
		fputs(help, stderr);
		return EXIT_USAGE;
	}
	if (strcmp(argv[1], SOURCE_LINES_COMMAND) == 0)
		return source_lines_serve();
	if (is_any(argv[1], "--help", "-h", "help"))
		return fputs(help, stdout) < 0;
	if (is_any(argv[1], "--version", "-V", "version"))
		return puts("opscope " OPSCOPE_VERSION) < 0;
	if (owner_init(&err) != 0)
		cli_usage_error("%s", err.text);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		scoped(memory) char *name = concat("opscope ", commands[i].name, NULL);

		if (strcmp(argv[1], commands[i].name) == 0) {
			argv[1] = name;
			return commands[i].run(argc - 1, argv + 1);
		}
	}
	cli_usage_error("there is no command '%s'; `opscope --help` lists them", argv[1]);
}
