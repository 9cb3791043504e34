/* The manual against the tree: its generated parts, its links, and the paths that it names. */
#include <ctype.h>
#include <glob.h>

#include "support/fixture.h"

#define ROOT "\"$OPSCOPE_TESTS\"/.."

/* Pages name files from the top of the tree, and these are the folders that count as such. */
static const char *const top_folders[] = { "bpf/",	"docs/",      "examples/", "include/",
					   "injected/", "packaging/", "tests/",	   "tools/",
					   "user/",	".ci/" };

static const char *keep_part(struct fixture *fx, const char *text, size_t length)
{
	return fixture_keep(fx, xstrndup(text, length));
}

/* A path may be a pattern. With NAME or VERSION in it, it stands for a file that is yet to come. */
static bool exists(const char *path)
{
	glob_t found = {};
	int result = glob(path, GLOB_BRACE, NULL, &found);

	globfree(&found);
	return result == 0 || strstr(path, "NAME") || strstr(path, "VERSION");
}

/* GitHub's anchor for a heading is its words in lower case, joined by hyphens. */
static bool has_anchor(struct fixture *fx, const char *page, const char *anchor)
{
	for (const char *line = read_file(fx, page); line; line = strchr(line + 1, '\n')) {
		const char *title = line + strspn(line, "\n");
		scoped(vec) vec(char) slug = {};

		if (*title != '#')
			continue;
		for (title += strspn(title, "#") + 1; *title && *title != '\n'; title++) {
			if (isalnum(*title) || strchr("-_ ", *title))
				vec_push(&slug, *title == ' ' ? '-' : (char)tolower(*title));
		}
		vec_push(&slug, '\0');
		if (strcmp(slug.items, anchor) == 0)
			return true;
	}
	return false;
}

static bool is_link_good(struct fixture *fx, const char *page, const char *link)
{
	const char *anchor = strchr(link, '#'), *target = page;

	if (starts_with(link, "https://"))
		return true;
	if (anchor != link)
		target = fixture_keep(fx, concat(keep_part(fx, page, lbasename(page) - page),
						 keep_part(fx, link, strcspn(link, "#")), NULL));
	return access(target, R_OK) == 0 && (!anchor || has_anchor(fx, target, anchor + 1));
}

static bool is_source_path(const char *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(top_folders); i++) {
		if (starts_with(word, top_folders[i]))
			return true;
	}
	return false;
}

/* Returns the page's links and `paths` that lead nowhere, each followed by a space. */
static const char *dead_references(struct fixture *fx, const char *root, const char *page)
{
	const char *text = read_file(fx, page);
	char *dead = xstrdup("");

	for (const char *at = text; (at = strstr(at, "](")); at++) {
		const char *link = keep_part(fx, at + 2, strcspn(at + 2, ")"));

		if (!is_link_good(fx, page, link))
			dead = reconcat(dead, dead, link, " ", NULL);
	}
	for (const char *at = text; (at = strchr(at, '`')); at++) {
		const char *path = keep_part(fx, at + 1, strcspn(at + 1, "` \n"));

		if (is_source_path(path) &&
		    !exists(fixture_keep(fx, concat(root, "/", path, NULL))))
			dead = reconcat(dead, dead, path, " ", NULL);
	}
	return fixture_keep(fx, dead);
}

TEST(every_link_and_path_in_the_manual_exists)
{
	const char *root = fixture_keep(fx, concat(getenv("OPSCOPE_TESTS"), "/..", NULL));
	char *pages = (char *)keep_part(fx, must(fx, "ls " ROOT "/*.md " ROOT "/docs/*.md"), 65536);
	int faulty = 0;

	for (const char *page; (page = strsep(&pages, "\n")) && *page;) {
		const char *dead = dead_references(fx, root, page);

		if (*dead) {
			print_error("%s names what does not exist: %s\n", lbasename(page), dead);
			faulty++;
		}
	}
	assert_int_equal(faulty, 0);
}

TEST(a_dead_link_anchor_or_path_is_found)
{
	must(fx, "mkdir user; touch user/here.c; echo '## The `--probe` option' >other.md; "
		 "echo '# Top\n[a](other.md#the---probe-option) [b](#top) [c](gone.md) "
		 "[d](other.md#top) `user/here.c` `user/*.c` `user/gone.c`' >page.md");
	assert_string_equal(dead_references(fx, ".", "page.md"),
			    "gone.md other.md#top user/gone.c ");
}

TEST(the_code_names_only_pages_that_exist)
{
	assert_string_equal(must(fx,
				 "cd " ROOT "; grep -rhoE 'docs/[a-z-]+\\.md' bpf examples include "
				 "injected packaging tests tools user Makefile | sort -u | "
				 "while read -r page; do test -f $page || echo $page; done"),
			    "");
}

TEST(the_readme_lists_every_page)
{
	assert_string_equal(must(fx, "cd " ROOT "; for page in docs/*.md; do "
				     "grep -qF \"]($page)\" README.md || echo $page; done"),
			    "");
}

TEST(the_generated_parts_are_up_to_date)
{
	assert_string_equal(must(fx, "sed -n 's/^<!-- generated: \\(.*\\) -->$/\\1/p' " ROOT
				     "/docs/*.md | sort | xargs"),
			    "commands findings keys metrics records sources tables\n");
	if (run(fx, "set -e -o pipefail; cd " ROOT "; for page in docs/*.md; do "
		    "reference opscope \"$page\" | diff -u \"$page\" -; done") != 0) {
		fprintf(stderr, "%.8000s%s", fx->out, fx->err);
		fail_msg("the manual is behind the code; run `make docs`");
	}
}

/* The generator gives each type a row of thresholds. What it means is written by hand. */
TEST(every_type_of_finding_is_explained)
{
	assert_string_equal(must(fx, "grep -o '^| `[a-z_]*`' " ROOT "/docs/findings.md | sort | "
				     "uniq -u"),
			    "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(every_link_and_path_in_the_manual_exists),
		IN_FIXTURE(a_dead_link_anchor_or_path_is_found),
		IN_FIXTURE(the_code_names_only_pages_that_exist),
		IN_FIXTURE(the_readme_lists_every_page),
		IN_FIXTURE(the_generated_parts_are_up_to_date),
		IN_FIXTURE(every_type_of_finding_is_explained),
	};

	return RUN_TESTS(tests);
}
