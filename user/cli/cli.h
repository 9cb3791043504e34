/* What the commands share: their entry points, exit codes, messages, and the values of options. */
#pragma once

#include <argp.h>

#include "analysis/memory/suppressions.h"
#include "base/error.h"
#include "base/vec.h"

#define EXIT_USAGE 2
#define DEFAULT_CAPTURE "opscope.ops"

int record_main(int argc, char **argv);
int report_main(int argc, char **argv);
int view_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int dump_main(int argc, char **argv);
int top_main(int argc, char **argv);
int sweep_main(int argc, char **argv);
int agent_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int env_main(int argc, char **argv);

/* One line on stderr, made safe for a terminal. */
__attribute__((format(printf, 1, 2))) void cli_say(const char *format, ...);

/* Says what is wrong with the command line, and exits. */
__attribute__((format(printf, 1, 2), noreturn)) void cli_usage_error(const char *format, ...);

/* Each exits with a usage error that names the option unless text is such a value. */
uint64_t cli_count(const char *option, const char *text, uint64_t max);
uint64_t cli_duration_ns(const char *option, const char *text);
uint64_t cli_bytes(const char *option, const char *text, uint64_t min_bytes);
double cli_real(const char *option, const char *text, double max);
double cli_percent(const char *option, const char *text);
void cli_pids(const char *option, const char *text, id_vec *pids);

/* The index of text among choices, which end with NULL. Empty ones are not offered. */
int cli_choice(const char *option, const char *text, const char *const *choices);

void cli_suppressions(const char *path, struct suppressions *suppressions);

bool cli_is_same_file(const char *path, const char *other);
