/* Secrets in commands are masked, and nothing else is. */
#include "base/secrets.h"

#include <sys/mman.h>

#include "analysis/profile.h"
#include "base/text.h"
#include "capture/writer.h"
#include "events.h"
#include "support/fixture.h"
#include "sweep/log.h"

#define RANDOM_KEY "q7Zk2mXw9RtB4vNc8LpD3hJs"
#define ROUNDS 4000

typedef vec(char) text_buffer;

static void assert_masked(struct fixture *fx, const char *line, const char *expected)
{
	assert_string_equal(fixture_keep(fx, secrets_mask_line(line)), expected);
	assert_string_equal(fixture_keep(fx, secrets_mask_line(expected)), expected);
}

TEST(each_form_of_secret_is_masked)
{
	static const struct {
		const char *line, *masked;
	} cases[] = {
		{ "serve --api-key hunter2 --port 80", "serve --api-key *** --port 80" },
		{ "serve --API_KEY=hunter2 x", "serve --API_KEY=*** x" },
		{ "serve --api-key a " RANDOM_KEY " model", "serve --api-key *** *** model" },
		{ "a -password 'two words' b", "a -password '***' b" },
		{ "a '--db.password=two words' b", "a '--db.password=***' b" },
		{ "a --hfToken -x9z b", "a --hfToken *** b" },
		{ "a --password 123456", "a --password ***" },
		{ "env HF_TOKEN=abc PGPASSWORD=d MYSQL_PWD=e x",
		  "env HF_TOKEN=*** PGPASSWORD=*** MYSQL_PWD=*** x" },
		{ "env AWS_SECRET_ACCESS_KEY=a/b API_KEY_2=c x",
		  "env AWS_SECRET_ACCESS_KEY=*** API_KEY_2=*** x" },
		{ "env GROQ_KEY=" RANDOM_KEY " x", "env GROQ_KEY=*** x" },
		{ "run --env=TOKEN=a,b -e SECRET=c x", "run --env=TOKEN=*** -e SECRET=*** x" },
		{ "java -Djavax.keyStorePassword=a x", "java -Djavax.keyStorePassword=*** x" },
		{ "mount -o user=a,password=b,ro", "mount -o user=a,password=***,ro" },
		{ "a 'host=h password=b user=u'", "a 'host=h password=*** user=u'" },
		{ "a 'Server=h;Password=b;Port=1'", "a 'Server=h;Password=***;Port=1'" },
		{ "psql postgres://me:hunter2@db:5432/x", "psql postgres://me:***@db:5432/x" },
		{ "a --db=redis://:p@s/s#@db/0", "a --db=redis://:***@db/0" },
		{ "a amqp://u:1234@a,amqp://u:p/q@b", "a amqp://u:***@a,amqp://u:***@b" },
		{ "git clone https://" RANDOM_KEY "@host/r", "git clone https://***@host/r" },
		{ "get 'http://h/?a=1&access_token=b&c=2'",
		  "get 'http://h/?a=1&access_token=***&c=2'" },
		{ "curl -H 'Authorization: Bearer a' h", "curl -H 'Authorization: ***' h" },
		{ "curl -HAuthorization:a '--header=X-Api-Key: b' h",
		  "curl -HAuthorization:*** '--header=X-Api-Key: ***' h" },
		{ "curl -u me:hunter2 h", "curl -u me:*** h" },
		{ "a '{\"api_key\":\"b\\\"c\",\"n\":1}'", "a '{\"api_key\":\"***\",\"n\":1}'" },
		{ "login hf_" RANDOM_KEY, "login ***" },
		{ "sh -c 'TOKEN=a b --secret \"c d\"; e'",
		  "sh -c 'TOKEN=*** b --secret \"***\"; e'" },
		{ "bash -lc 'a --token '\\''b c'\\''|d'", "bash -lc 'a --token '\\''***'\\''|d'" },
		{ "sh -c 'a --token \\\n b c'", "sh -c 'a --token \\\n *** c'" },
		{ "python -c 'login(token=\"a\")'", "python -c 'login(token=\"***\")'" },
		{ "python -c 'api_key = \"a\"; go()'", "python -c 'api_key = \"***\"; go()'" },
		{ "'worker: serve --token a -v'", "'worker: serve --token *** -v'" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_masked(fx, cases[i].line, cases[i].masked);
}

TEST(what_only_sounds_like_a_secret_stays)
{
	static const char *const lines[] = {
		"infer --max-tokens 128 --tokens 16 --tokenizer gpt2 --max_new_tokens=4096",
		"infer --eos-token '</s>' --pad_token=PAD --eos-token-id 50256 --token 5",
		"infer --output_tokens 4096 --bos_token=s",
		"infer --token-file /run/token --password-stdin x --secret-name prod",
		"infer --use-auth-token --model gpt2 --no-password db --use_auth_token True",
		"env PWD=/home/me OLDPWD=/ TOKENIZERS_PARALLELISM=false MAX_TOKENS=2048 x",
		"sort --key=2,2 --key name -u words.txt",
		"ffmpeg -pass 1 --bypass cache --author me --keyframes 10 --passes 3000",
		"serve --ssl-key /etc/ssl/q7Zk2mXw9RtB4vNc8LpD.pem --auth none --cache-key v1",
		"get http://host:8080/a@b https://me@host/ http://[::1]:80/ 'http://h:{port}/@x'",
		"run -u 1000:1000 -v secret:/data docker://ubuntu:22.04@sha256:0a1b secret:latest",
		"git checkout 11d4100c3f5a9b7e2d6f8a0c4e1b3d5f7a9c0e2b",
		"train hf_model_with_a_long_name_here sk-learn task-q7Zk2mXw9RtB4vNc8LpD3hJs",
		"infer --prompt 'the token is a basic unit, and the key to it'",
		"sh -c 'echo \"it'\\''s $HOME\" | grep token >out'",
		"''",
		"",
	};

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		assert_masked(fx, lines[i], lines[i]);
}

/* Words are parted by "|", and "@@" stands for the secret. */
static const char *const secret_forms[] = {
	"--token|@@",
	"--api-key=@@",
	"HF_TOKEN=@@",
	"-e|DB_PASSWORD=@@",
	"--client_secret|@@",
	"-H|Authorization: Bearer @@",
	"mysql://me:@@@host/db",
	"--user|me:@@",
};
static const char *const harmless_forms[] = { "--max-tokens|128",
					      "--tokenizer|gpt2",
					      "-v",
					      "two words",
					      "it's",
					      "a=b",
					      "http://host:80/x",
					      "\"",
					      "\\" };

/* Only secrets have these letters, so one that shows is a leak. */
#define SECRET_LETTERS "QZJ"

static void add_secret(text_buffer *words, unsigned short *state, bool is_in_url)
{
	const char *others = is_in_url ? "/#?@:%&=!$" : " '\"\\;&|=:/@$()\n-,";

	vec_push(words, 'Q');
	for (long left = 3 + nrand48(state) % 12; left > 0; left--) {
		const char *letters = nrand48(state) % 3 ? SECRET_LETTERS : others;

		vec_push(words, letters[nrand48(state) % strlen(letters)]);
	}
	vec_push(words, 'Z');
}

static void add_form(text_buffer *words, const char *form, unsigned short *state)
{
	for (const char *at = form; *at; at++) {
		if (starts_with(at, "@@")) {
			add_secret(words, state, strstr(form, "://"));
			at++;
		} else {
			vec_push(words, *at == '|' ? '\0' : *at);
		}
	}
	vec_push(words, '\0');
}

/* As /proc/PID/cmdline has it, within up to two levels of `sh -c`. It ends with " end". */
static text_buffer random_command(unsigned short *state, bool has_secrets)
{
	text_buffer words = {};

	add_form(&words, "program", state);
	for (long left = 1 + nrand48(state) % 6; left > 0; left--) {
		if (has_secrets && nrand48(state) % 2)
			add_form(&words, secret_forms[nrand48(state) % ARRAY_SIZE(secret_forms)],
				 state);
		else
			add_form(&words,
				 harmless_forms[nrand48(state) % ARRAY_SIZE(harmless_forms)],
				 state);
	}
	add_form(&words, "end", state);
	for (long levels = nrand48(state) % 3; levels > 0; levels--) {
		scoped(memory) char *script = text_command_line(words.items, words.count);

		words.count = 0;
		add_form(&words, "sh|-c", state);
		vec_append(&words, script, strlen(script) + 1);
	}
	return words;
}

static void assert_no_leak(const char *line)
{
	scoped(memory) char *masked = secrets_mask_line(line);

	if (strpbrk(masked, SECRET_LETTERS))
		fail_msg("%s\nbecame\n%s", line + strspn(line, "x"), masked + strspn(masked, "x"));
}

TEST(no_byte_of_a_secret_survives_any_quoting_and_other_commands_are_unchanged)
{
	unsigned short state[] = { 4, 5, 6 };

	for (int round = 0; round < ROUNDS; round++) {
		bool has_secrets = round % 4;
		scoped(vec) text_buffer words = random_command(state, has_secrets);
		scoped(memory) char *line = text_command_line(words.items, words.count);
		scoped(memory) char *masked = secrets_mask_line(line);

		assert_no_leak(line);
		assert_contains(masked, "program ");
		assert_contains(masked, " end");
		if (!strpbrk(line, SECRET_LETTERS))
			assert_string_equal(masked, line);
	}
}

TEST(no_byte_of_a_secret_survives_a_cut_at_the_captures_limit)
{
	unsigned short state[] = { 7, 8, 9 };

	for (int round = 0; round < ROUNDS; round++) {
		scoped(vec) text_buffer words = random_command(state, true);
		size_t kept_bytes = 1 + nrand48(state) % words.count;
		scoped(memory) char *line = NULL;
		char cut[COMMAND_BYTES];

		memset(cut, 'x', sizeof(cut));
		cut[sizeof(cut) - kept_bytes - 1] = '\0';
		memcpy(cut + sizeof(cut) - kept_bytes, words.items, kept_bytes);
		line = text_command_line(cut, sizeof(cut));
		assert_no_leak(line);
	}
}

TEST(any_bytes_are_safe_to_mask)
{
	static const char *const pieces[] = { "'",   "\"", "\\",  " ",	     "=",   ":",
					      "://", "@",  "-c ", "--token", "hf_", "Bearer",
					      "{",   ",",  "\n",  "\xff",    "-u" };
	unsigned short state[] = { 1, 2, 3 };

	for (int round = 0; round < 5 * ROUNDS; round++) {
		scoped(vec) text_buffer line = {};
		scoped(memory) char *masked = NULL;

		for (long left = nrand48(state) % 24; left > 0; left--) {
			const char *piece = pieces[nrand48(state) % ARRAY_SIZE(pieces)];

			vec_append(&line, piece, strlen(piece));
		}
		vec_push(&line, '\0');
		masked = secrets_mask_line(line.items);
		if (!strchr(masked, '*'))
			assert_string_equal(masked, line.items);
	}
}

TEST(a_message_keeps_its_prose_and_output_loses_what_it_repeats)
{
	const char *const words[] = { "serve", "--token", "hunter2" };

	assert_string_equal(
		fixture_keep(fx, secrets_mask_message(
					 "token: add --token and not TOKEN=a, or 'http://u:p@h'")),
		"token: add --token and not TOKEN=*** or 'http://u:***@h'");
	assert_string_equal(
		fixture_keep(fx, secrets_mask_output("serve: 'hunter2' has expired", words, 3)),
		"serve: '***' has expired");
}

/* Version 0.1.0 wrote commands as they were. */
TEST(an_older_captures_secrets_are_masked_as_it_is_read)
{
	scoped(file) FILE *file = fdopen(memfd_create("capture", 0), "r");
	scoped(capture_writer) struct capture_writer writer = {};
	scoped(profile) struct profile profile = {};
	uint32_t id, command;
	struct error err;

	capture_writer_init(&writer, fileno(file));
	id = capture_string(&writer, "id");
	command = capture_string(&writer, "serve --token hunter2");
	capture_write(&writer, &(struct record){ RECORD_SESSION, .session = { id, 0, command } });
	capture_write(&writer,
		      &(struct record){ RECORD_PROCESS, 0, 1, .identity = { 100, id, command } });
	capture_flush(&writer);
	rewind(file);
	assert_int_equal(profile_load(&profile, file, "old", (struct profile_options){}, &err), 0);
	assert_string_equal(profile_string(&profile, profile.command), "serve --token ***");
	assert_string_equal(profile_string(&profile, profile.tasks.processes.items[0]->command),
			    "serve --token ***");
}

TEST(output_that_repeats_an_engine_arguments_secret_is_masked)
{
	const char *arguments[] = { "--env=HF_TOKEN=hunter2", "--ipc=host" };
	struct plan plan = { .engine_arguments = { .items = arguments,
						   .count = ARRAY_SIZE(arguments) } };

	assert_string_equal(fixture_keep(fx, log_mask("host refused hunter2", &plan)),
			    "host refused ***");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(each_form_of_secret_is_masked),
		IN_FIXTURE(what_only_sounds_like_a_secret_stays),
		IN_FIXTURE(
			no_byte_of_a_secret_survives_any_quoting_and_other_commands_are_unchanged),
		IN_FIXTURE(no_byte_of_a_secret_survives_a_cut_at_the_captures_limit),
		IN_FIXTURE(any_bytes_are_safe_to_mask),
		IN_FIXTURE(a_message_keeps_its_prose_and_output_loses_what_it_repeats),
		IN_FIXTURE(an_older_captures_secrets_are_masked_as_it_is_read),
		IN_FIXTURE(output_that_repeats_an_engine_arguments_secret_is_masked),
	};

	return RUN_TESTS(tests);
}
