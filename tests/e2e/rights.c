/* Under sudo, root writes only where no workload can have been, and renders nothing. */
#include <signal.h>
#include <sys/wait.h>

#include "base/owner.h"
#include "support/reports.h"

#define SUDO "env SUDO_UID=65534 SUDO_GID=65534 "
#define AS_USER "setpriv --reuid 65534 --regid 65534 --clear-groups "
#define AS_STRANGER "setpriv --reuid 65533 --regid 65533 --clear-groups "
#define SWEEP SUDO "opscope sweep --cpus 1 --idle 0 --warmup 0 --repeat 1 "
#define CURL "curl -s --noproxy '*' "
#define CAPTURE "\"$OPSCOPE_TESTS/fixtures/0.1.0/peak.capture\""
/* Inode numbers and times of change show a file that was replaced, even by the same bytes. */
#define LIST_VAULT "find vault -printf '%%p %%i %%u %%s %%C@\\n' | sort"

/* A directory that only root may enter, with files under the names that opscope uses. */
static const char *make_vault(struct fixture *fx)
{
	return must(fx,
		    "mkdir -m 700 vault; mkfifo vault/fifo; for name in r.txt x.ops 1.ops 1.log "
		    "20200101T000000.000Z.ops 20200102T000000.000Z.ops 20200103T000000.000Z.ops;"
		    " do echo \"root's\" >vault/$name; done; touch -d 2020-01-01 vault/*; "
		    "install -d -o 65534 out; " LIST_VAULT);
}

/* The real, effective, saved and file system ids of all of its threads, and their capabilities. */
static void await_no_root(struct fixture *fx, pid_t pid)
{
	eventually(
		fx,
		"test \"$(cat /proc/%d/task/*/status | grep -E '^(Uid|Gid|Groups|CapPrm):' | "
		"grep -oE '[0-9a-f]{5,}|\\b0\\b' | sort -u | xargs)\" = '0000000000000000 65534'",
		pid);
}

TEST(a_link_that_the_command_leaves_is_replaced_and_not_followed)
{
	const char *before = make_vault(fx);

	assert_string_equal(must(fx,
				 "exec 3<>vault/fifo; " SUDO
				 "opscope record -q --report f.txt --report r.txt -- sh -c 'ln "
				 "-s vault/fifo f.txt; ln -s vault/r.txt r.txt' 3>&-; read -t 0 "
				 "-u 3 || echo nothing; stat -c '%%F %%u' f.txt r.txt"),
			    "nothing\nregular file 65534\nregular file 65534\n");
	assert_string_equal(must(fx, LIST_VAULT), before);
}

TEST(a_directory_that_becomes_a_link_leads_nowhere)
{
	const char *before = make_vault(fx);

	assert_int_equal(run(fx, SUDO "opscope record -o out/x.ops --report out/r.txt -- sh -c "
				      "'until rm out/x.ops; do sleep 0.05; done; rmdir out; ln -s "
				      "vault out'"),
			 125);
	assert_contains(fx->err, "cannot write out/r.txt: Permission denied");
	assert_contains(fx->err, "cannot write out/x.ops: Permission denied");
	assert_null(strstr(fx->err, "wrote"));
	assert_string_equal(must(fx, LIST_VAULT), before);
}

TEST(a_place_of_roots_that_the_user_could_replace_is_refused_with_the_remedy)
{
	static const char *const commands[] = {
		"record -o vault/x.ops -- touch started",
		"record -o shared/x.ops -- touch started",
		"record --report vault/r.txt -- touch started",
		"record --report fifo.txt -- touch started",
		"agent --listen off -o vault -- touch started",
		"sweep -o vault/sweep -- touch started",
		"report -o vault/r.txt",
	};
	const char *before = make_vault(fx);

	must(fx, "mkdir -m 1777 shared; touch shared/x.ops; mkfifo -m 600 fifo.txt");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		assert_int_not_equal(run(fx, SUDO "opscope %s", commands[i]), 0);
		assert_contains(fx->err, "sudo env -u SUDO_UID opscope");
		assert_int_not_equal(access("started", F_OK), 0);
	}
	assert_string_equal(must(fx, LIST_VAULT), before);
	must(fx, SUDO "env -u SUDO_UID opscope report -o vault/r.txt " CAPTURE);
}

/* As after `sudo -i`: the user can neither write the working directory nor look into it. */
TEST(root_writes_the_users_files_in_a_place_that_is_roots_alone)
{
	must(fx, "chmod 755 .; mkdir -m 700 root; install -d -o 65534 home; mkfifo -m 600 "
		 "root/fifo.txt; ln -s $PWD/near link; ln -s root near");
	assert_string_equal(must(fx, "cd root; cat fifo.txt >../piped & " SUDO
				     "opscope record --report r.html --report fifo.txt --report "
				     "$OLDPWD/home/r.txt -- id -u; wait"),
			    "65534\n");
	assert_contains(fx->err, "wrote opscope.ops");
	assert_contains(read_file(fx, "piped"), "id -u");
	must(fx, SUDO "opscope record -q -o $PWD/link/opscope.ops -- true");
	must(fx, SUDO "opscope report link/opscope.ops.old -o home/second.txt");
	must(fx, SUDO "opscope report root/opscope.ops.old -o root/r.txt");
	must(fx,
	     SUDO "opscope diff root/opscope.ops{.old,} -o root/../root/d.txt; test -s root/d.txt");
	assert_int_equal(run(fx, SUDO "opscope report piped -o root/r.txt"), 1);
	assert_string_equal(must(fx, "grep -l 'id -u' root/r.* home/* | xargs"),
			    "root/r.html root/r.txt home/r.txt home/second.txt\n");
	assert_string_equal(must(fx, "find root home -type f -printf '%%U\\n' | uniq -c | xargs"),
			    "7 65534\n");
}

TEST(a_way_that_the_user_could_have_changed_is_not_roots_alone)
{
	static const char *const ways[] = {
		"home/link",   /* root's link, in the user's directory */
		"locked/link", /* the user can make this directory writable again */
		"team/link",   /* the user's group can write this one */
		"sticky/link", /* the user can have moved it there */
		"sticky/shared/inner",
		"home/../vault",
		"to_home/link",
		"foreign",
		"loop",
		"/proc/self/cwd/vault",
	};
	const char *before = make_vault(fx);

	must(fx, "chmod 755 .; install -d -o 65534 home; install -d -o 65534 -m 555 locked; "
		 "install -d -g 65534 -m 775 team; mkdir -m 1777 sticky sticky/shared; mkdir "
		 "sticky/shared/inner; for in in home locked team sticky; do ln -s ../vault "
		 "$in/link; done; ln -s home to_home; ln -s loop loop; ln -s vault foreign; "
		 "chown -h 65533 foreign; ln -s vault/fifo fifo.txt");
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		assert_int_equal(run(fx, SUDO "opscope report -o %s/r.txt " CAPTURE, ways[i]), 1);
		assert_contains(fx->err, "cannot write");
	}
	assert_string_equal(must(fx,
				 "exec 3<>vault/fifo; " SUDO "opscope report -o fifo.txt " CAPTURE
				 "; read -t 0 -u 3 || echo nothing"),
			    "nothing\n");
	assert_string_equal(must(fx, LIST_VAULT), before);
}

TEST(a_sweep_in_roots_place_stays_roots_and_the_user_can_read_it)
{
	must(fx, "chmod 755 .; cp \"$WORKLOADS/spin\" .; umask 077; " SWEEP
		 "-o results/ -- sh -c 'test $(id -u) = 65534 && ! touch results/cells/x && exec "
		 "./spin 200'");
	assert_string_equal(must(fx, "stat -c '%%u %%a' results results/cells | uniq"), "0 750\n");
	assert_string_not_equal(
		text(parse(fx, must(fx, AS_USER "cat results/manifest.json")), "cells.0.finding"),
		"");
	must(fx, AS_USER "cat results/*.* results/cells/1.{ops,log,csv} | wc");
	must(fx,
	     "mkdir -m 700 root; mv results root; cd root; " SUDO "opscope sweep --audit results");
	must(fx, "cd root; " SUDO "opscope diff results results -o d.txt; grep cpus=1 d.txt");
	must(fx, "cd root; umask 0; " SWEEP "-o second -- true; test -s second/cells/1.ops");
	assert_string_equal(must(fx, "stat -c '%%u %%a' root/second"), "0 755\n");
}

TEST(a_store_in_roots_place_stays_roots_and_the_user_can_read_it)
{
	must(fx, "chmod 755 .; mkfifo -m 666 go; " SUDO
		 "opscope agent --listen off -o store -- sh -c '! touch store/x && cat go' & "
		 "exec 3>go; kill -USR1 $!; until test -s store/saved-*/report.txt; do sleep 0.05; "
		 "done; exec 3>&-; wait $!");
	assert_string_equal(must(fx, "stat -c '%%u %%a' store store/saved-* | uniq"), "0 750\n");
	assert_contains(must(fx, AS_USER "cat store/saved-*/report.txt"), "touch store/x");
	must(fx, AS_USER "cat store/*.ops store/saved-*/*.ops | wc");
	assert_int_not_equal(run(fx, AS_STRANGER "ls store"), 0);
}

/* It is caught while it warns of an empty capture, on a pipe that is full. */
TEST(a_report_for_roots_place_is_made_without_root_and_a_killed_one_changes_nothing)
{
	struct child *reader, *renderer;
	const char *committer;

	must(fx, "chmod 755 .; echo earlier >r.txt; mkfifo full; mkdir in; touch in/empty.ops; "
		 "cp " CAPTURE " in/a.ops");
	reader = start(fx, "sh -c 'exec 3<>full; head -c 65536 /dev/zero >&3; echo full; read go'");
	child_await(fx, reader, "full");
	renderer = start(fx, SUDO "opscope report in -o r.txt 2>full");
	await_no_root(fx, renderer->pid);
	committer = must(fx, "tr -d ' ' </proc/%d/task/%d/children", renderer->pid, renderer->pid);
	eventually(fx, "test $(ls /proc/%s/fd | wc -l) = 3", committer);
	child_stop(renderer, SIGKILL);
	eventually(fx, "! grep -s '^State:.[^Z]' /proc/%s/status", committer);
	assert_string_equal(must(fx, "cat r.txt; ls -A -I .out -I .err | xargs"),
			    "earlier\nfull in r.txt\n");
}

TEST(the_groups_that_count_are_the_users_and_not_roots)
{
	must(fx, "install -d -m 770 -g 4241 roots; install -d -m 770 -g 4242 users; echo "
		 "team:x:4242:nobody >group");
	assert_int_equal(
		run(fx, "setpriv --groups 4241 " SUDO "opscope report -o roots/r.txt " CAPTURE), 1);
	must(fx, "unshare -m sh -c 'mount --bind group /etc/group; " SUDO
		 "opscope report -o users/r.txt " CAPTURE "'");
	assert_string_equal(must(fx, "stat -c %%u users/r.txt; ls -A roots"), "65534\n");
}

TEST(ids_that_sudo_could_not_have_set_are_refused)
{
	static const char *const settings[] = { "SUDO_UID=me SUDO_GID=1", "SUDO_UID=1 SUDO_GID=",
						"SUDO_UID=4294967296 SUDO_GID=1",
						"SUDO_UID=1 SUDO_GID=-1", "SUDO_UID=1" };

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		assert_int_equal(run(fx, "%s opscope record -- touch started", settings[i]), 2);
		assert_contains(fx->err, "unset SUDO_UID");
	}
	assert_string_equal(must(fx, "ls"), "");
}

TEST(a_sweep_neither_hashes_nor_writes_through_links)
{
	const char *before = make_vault(fx);

	must(fx, SWEEP "--no-profile -o a -- ln -sf $PWD/vault/r.txt a/cells/1.ops");
	must(fx, "! grep $(sha256sum <vault/r.txt | cut -c-64) a/manifest.json");
	assert_string_equal(must(fx, "find a ! -user 65534"), "");
	assert_int_equal(
		run(fx, SWEEP "--size 1,2 -o b -- sh -c 'rm -r b/cells; ln -s ../vault b/cells'"),
		1);
	assert_contains(fx->err, "Permission denied");
	assert_int_equal(run(fx, "ln -s vault/r.txt body; " SWEEP
				 "--url http://127.0.0.1:{port}/ --body @body -- true"),
			 2);
	assert_string_equal(must(fx, LIST_VAULT), before);
}

TEST(a_sweep_under_sudo_has_its_finding_and_runs_no_engine_of_the_users)
{
	must(fx, "cp \"$WORKLOADS/spin\" .; " SWEEP "-- ./spin 200");
	assert_string_not_equal(
		text(parse(fx, read_file(fx, "opscope-sweep/manifest.json")), "cells.0.finding"),
		"");
	assert_int_equal(run(fx,
			     "mkdir bin; ln -s /bin/true bin/own-engine; PATH=$PWD/bin:$PATH " SWEEP
			     "--engine own-engine --image none"),
			 2);
	assert_contains(fx->err, "give its path with --engine");
	assert_int_equal(run(fx, "mkdir mine; opscope sweep -o mine --cpus 1000 -- true"), 1);
	must(fx, "test -d mine");
}

TEST(an_agent_whose_store_becomes_a_link_prunes_and_writes_nothing_there)
{
	const char *before = make_vault(fx);

	must(fx, SUDO "opscope agent --listen off --period 1s -o store -- sh -c 'mv store moved; "
		      "ln -s vault store; sleep 1.5'");
	assert_contains(fx->err, "Permission denied");
	assert_string_equal(must(fx, LIST_VAULT), before);
	assert_string_equal(must(fx, "find moved ! -user 65534"), "");
}

/* Each is caught while it waits to write to a pipe that is full. */
TEST(reports_are_rendered_without_root)
{
	static const char *const commands[] = { "record -q --report full.txt -- true",
						"report -o full.txt private",
						"diff -o full.txt private/a.ops private/a.ops" };

	must(fx, "mkdir -m 700 private; install -m 600 " CAPTURE " private/a.ops; mkfifo -m 666 "
		 "full.txt");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		struct child *reader =
				     start(fx, "sh -c 'exec 3<>full.txt; head -c 65536 /dev/zero "
					       ">&3; echo full; read go; exec cat <full.txt 3>&-'"),
			     *renderer;

		child_await(fx, reader, "full");
		renderer = start(fx, SUDO "opscope %s", commands[i]);
		await_no_root(fx, renderer->pid);
		eventually(fx, "ls -l /proc/%d/fd | grep full.txt", renderer->pid);
		child_proceed(reader);
		while (fgetc(reader->output) != EOF)
			;
		assert_int_equal(child_wait(renderer), 0);
		assert_int_equal(child_wait(reader), 0);
	}
	assert_int_equal(run(fx, "ln -s private/a.ops link.ops; " SUDO "opscope report link.ops"),
			 1);
	assert_contains(fx->err, "give its real path");
}

static void print_ids(FILE *out, const void *context)
{
	uid_t real, effective, saved;

	getresuid(&real, &effective, &saved);
	fprintf(out, "%u %u %u %u", real, effective, saved, getegid());
}

/* This is how a sweep and an agent render. */
TEST(a_renderer_is_the_user_and_its_caller_stays_root)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		setenv("SUDO_UID", "65534", true);
		setenv("SUDO_GID", "65533", true);
		owner_init(&(struct error){});
		_exit(strcmp(owner_render(print_ids, NULL, -1, -1), "65534 65534 65534 65533") !=
			      0 ||
		      geteuid() != 0);
	}
	waitpid(child, &status, 0);
	assert_int_equal(status, 0);
}

TEST(top_draws_without_root_and_its_recorder_ends_with_it)
{
	struct child *target = start(fx, "sleep 600");
	const char *recorder;
	pid_t view;

	start_tmux(fx);
	must(fx, TMUX "new -d 'echo $$ >pid; exec " SUDO "opscope top -p %d'", target->pid);
	press(fx, "1", "sleep 600");
	view = (pid_t)strtol(read_file(fx, "pid"), NULL, 10);
	await_no_root(fx, view);
	recorder = must(fx, "tr -d ' ' </proc/%d/task/%d/children", view, view);
	kill(view, SIGKILL);
	eventually(fx, "! grep -s '^State:.[^Z]' /proc/%s/status", recorder);
}

TEST(the_browser_is_the_users_and_its_command_line_opens_nothing_for_others)
{
	struct child *viewer;
	const char *token;

	must(fx, "install -m 600 " CAPTURE " opscope.ops; printf '#!/bin/sh\\nid -u >user; env "
		 ">environment; echo \"$@\" >opened' >browser; chmod 755 browser");
	viewer = start(fx, SUDO "BROWSER=./browser opscope view 2>log");
	token = strchr(child_await(fx, viewer, "http://127.0.0.1:"), '/') + 1;
	eventually(fx, "test -s opened");
	await_no_root(fx, viewer->pid);
	assert_string_equal(read_file(fx, "user"), "65534\n");
	must(fx, "! grep -F %.32s opened environment", token);
	assert_contains(must(fx, AS_STRANGER CURL "-i $(cat opened)"), "403 Forbidden");
	assert_contains(must(fx, AS_USER CURL "-i -H 'Host: example.test' $(cat opened)"),
			"403 Forbidden");
	assert_contains(must(fx, AS_USER CURL "-L $(cat opened)"), "hold_three");
	assert_contains(must(fx, AS_USER CURL "-i $(cat opened)"), "403 Forbidden");
	assert_int_equal(child_stop(viewer, SIGTERM), 0);
}

TEST(the_user_can_load_our_libraries_whatever_the_umask_was)
{
	static const char *const states[] = { "true", "mkdir /var/lib/opscope" };

	for (size_t i = 0; i < ARRAY_SIZE(states); i++)
		must(fx,
		     "unshare -m sh -ec 'mount -t tmpfs none /var/lib; umask 077; %s; " SUDO
		     "opscope record -q --heap sampled -- grep sampler- /proc/self/maps'",
		     states[i]);
}

TEST(the_binary_is_hardened)
{
	must(fx, "readelf -W --segments --dynamic --symbols \"$(command -v opscope)\" >elf");
	must(fx, "grep GNU_RELRO elf && grep 'GNU_STACK.* RW ' elf && grep 'Flags: NOW PIE' elf");
	must(fx, "grep __stack_chk_fail elf && grep 'printf_chk' elf");
	/* Against stack clashes, a large frame is made a page at a time, and each page is touched.
	 */
	must(fx, "objdump -d --no-show-raw-insn \"$(command -v opscope)\" | "
		 "grep -A1 'sub  *$0x1000,%%rsp' | grep -c 'orq  *$0x0,(%%rsp)'");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_link_that_the_command_leaves_is_replaced_and_not_followed),
		IN_FIXTURE(a_directory_that_becomes_a_link_leads_nowhere),
		IN_FIXTURE(a_place_of_roots_that_the_user_could_replace_is_refused_with_the_remedy),
		IN_FIXTURE(root_writes_the_users_files_in_a_place_that_is_roots_alone),
		IN_FIXTURE(a_way_that_the_user_could_have_changed_is_not_roots_alone),
		IN_FIXTURE(a_sweep_in_roots_place_stays_roots_and_the_user_can_read_it),
		IN_FIXTURE(a_store_in_roots_place_stays_roots_and_the_user_can_read_it),
		IN_FIXTURE(
			a_report_for_roots_place_is_made_without_root_and_a_killed_one_changes_nothing),
		IN_FIXTURE(the_groups_that_count_are_the_users_and_not_roots),
		IN_FIXTURE(ids_that_sudo_could_not_have_set_are_refused),
		IN_FIXTURE(a_sweep_neither_hashes_nor_writes_through_links),
		IN_FIXTURE(a_sweep_under_sudo_has_its_finding_and_runs_no_engine_of_the_users),
		IN_FIXTURE(an_agent_whose_store_becomes_a_link_prunes_and_writes_nothing_there),
		IN_FIXTURE(reports_are_rendered_without_root),
		IN_FIXTURE(a_renderer_is_the_user_and_its_caller_stays_root),
		IN_FIXTURE(top_draws_without_root_and_its_recorder_ends_with_it),
		IN_FIXTURE(the_browser_is_the_users_and_its_command_line_opens_nothing_for_others),
		IN_FIXTURE(the_user_can_load_our_libraries_whatever_the_umask_was),
		IN_FIXTURE(the_binary_is_hardened),
	};

	return RUN_TESTS(tests);
}
