#include "sweep/cell_run.h"

#include <signal.h>

#include "report/json_value.h"
#include "sweep/log.h"

#define EXEC_KIB 1024 /* that the child may touch after it has noted its peak */

bool cell_is_ok(const struct cell_run *run)
{
	return strcmp(result_text(run->result, "status"), "ok") == 0 && !run->host->stop_signal;
}

/* The detail ends with the log's last line, which often says why. */
void cell_fail(struct cell_run *run, const char *status, const char *why)
{
	scoped(memory) char *line = log_last_line(run->log, run->plan);
	scoped(memory) char *detail = concat(why, *line ? ": " : "", line, NULL);

	if (sweep_host_figure(run->host, "memory.events", "oom_kill ") > 0)
		status = "oom";
	result_set_text(run->result, "status", status);
	result_set_text(run->result, "detail", detail);
}

/* A container engine reports a signal as a shell does, by an exit status of 128 plus its number. */
void cell_fail_by_exit(struct cell_run *run)
{
	int status = run->sandbox.status, code = WEXITSTATUS(status);
	int signal = WIFSIGNALED(status)				    ? WTERMSIG(status)
		     : run->plan->engine && code > 128 && code < 128 + NSIG ? code - 128
									    : 0;
	scoped(memory) char *why =
		signal ? string_printf("signal %d (%s)", signal, strsignal(signal))
		       : string_printf("exit status %d", code);

	cell_fail(run, signal ? "crashed" : "failed", why);
}

cJSON *cell_begin_untimed(struct cell_run *run)
{
	cJSON *timed = run->result;

	run->result = JSON_OBJECT({ "status", json_text("ok") });
	return timed;
}

void cell_end_untimed(struct cell_run *run, cJSON *timed, const char *preface)
{
	scoped(json) cJSON *untimed = run->result;

	if (!cell_is_ok(run)) {
		scoped(memory) char *detail = concat(preface, result_text(untimed, "detail"), NULL);

		result_set_text(timed, "profile_status", result_text(untimed, "status"));
		result_set_text(timed, "detail", detail);
	}
	run->result = timed;
}

void cell_poll(struct cell_run *run)
{
	meters_poll(run->meters);
	log_trim(run->log);
}

void cell_note_peak(struct cell_run *run)
{
	double of_cgroup = sweep_host_figure(run->host, "memory.peak", "");
	long peak_kib = run->sandbox.usage.ru_maxrss;
	double peak_bytes =
		isfinite(of_cgroup) || peak_kib <= run->sandbox.start->peak_kib + EXEC_KIB
			? of_cgroup
			: (double)peak_kib * 1024;

	if (run->plan->engine && sweep_host_figure(run->host, "cpu.stat", "usage_usec ") == 0) {
		if (cell_is_ok(run))
			cell_fail(run, "failed",
				  "the container ran outside the sweep's cgroup, so it was not "
				  "measured; use an engine that runs as root on this host");
		return;
	}
	result_set(run->result, "peak_memory_bytes",
		   fmax(peak_bytes, result_number(run->result, "peak_memory_bytes")));
	result_set_text(run->result, "peak_memory_of",
			isfinite(of_cgroup)    ? "cgroup"
			: isfinite(peak_bytes) ? "largest process"
					       : "");
}

int cell_open_sandbox(struct cell_run *run, char *const *command, struct error *err)
{
	sandbox_cleanup(&run->sandbox);
	return sandbox_open(&run->sandbox, run->host, &run->setting, command, run->log, err);
}
