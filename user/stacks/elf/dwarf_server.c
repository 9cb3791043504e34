/* The process that reads one image's DWARF for source_lines.c. */
#include <assert.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <grp.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "stacks/elf/demangle.h"
#include "stacks/elf/source_lines.h"

#define NOBODY 65534
#define MAX_DATA_BYTES (1 << 30)
#define MAX_TEXT_BYTES 1300
#define MAX_SCOPES 256

static_assert(SOURCE_MAX_PLACES * (2 * (MAX_TEXT_BYTES + 1) + 21) + 4 <= SOURCE_REPLY_BYTES,
	      "a reply has two texts and a number for each place");

struct die_range {
	uint64_t start;
	uint64_t end;
	Dwarf_Die die;
};

typedef vec(struct die_range) range_vec;

struct dwarf_server {
	range_vec units;
	struct table functions; /* a range_vec, by its unit's offset */
	vec(char) reply;
};

static int add_ranges(Dwarf_Die *die, void *ranges)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		/* The linker points what it has discarded at address 0. */
		if (start && start < end)
			vec_push((range_vec *)ranges, { start, end, *die });
	}
	return DWARF_CB_OK;
}

static int compare_starts(const void *a, const void *b)
{
	return COMPARE(((const struct die_range *)a)->start, ((const struct die_range *)b)->start);
}

static int compare_with_range(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct die_range *range = item;

	return (address >= range->end) - (address < range->start);
}

static Dwarf_Die *find_die(const range_vec *ranges, uint64_t address)
{
	struct die_range *found = ranges->count ? bsearch(&address, ranges->items, ranges->count,
							  sizeof(*found), compare_with_range)
						: NULL;

	return found ? &found->die : NULL;
}

/* Reads the ranges from the units themselves, as clang writes no .debug_aranges. */
static void index_units(struct dwarf_server *server, Dwarf *dwarf)
{
	size_t header_bytes;
	Dwarf_Die unit;

	for (Dwarf_Off at = 0, next;
	     dwarf_nextcu(dwarf, at, &next, &header_bytes, NULL, NULL, NULL) == 0; at = next) {
		if (dwarf_offdie(dwarf, at + header_bytes, &unit))
			add_ranges(&unit, &server->units);
	}
	vec_sort(&server->units, compare_starts);
}

static Dwarf_Die *find_function(struct dwarf_server *server, Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Off offset = dwarf_dieoffset(unit);
	range_vec *functions = table_find(&server->functions, &offset);

	if (!functions) {
		functions = table_get(&server->functions, &offset, range_vec);
		dwarf_getfuncs(unit, add_ranges, functions, 0);
		vec_sort(functions, compare_starts);
	}
	return find_die(functions, address);
}

static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die child;

	for (int more = dwarf_child(scope, &child); more == 0;
	     more = dwarf_siblingof(&child, &child)) {
		int tag = dwarf_tag(&child);

		if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
		    dwarf_haspc(&child, address) > 0) {
			*scope = child;
			return true;
		}
	}
	return false;
}

static const char *attribute_text(Dwarf_Die *die, unsigned int name)
{
	return dwarf_formstring(dwarf_attr_integrate(die, name, &(Dwarf_Attribute){}));
}

static Dwarf_Word attribute_number(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Word value = 0;

	dwarf_formudata(dwarf_attr(die, name, &(Dwarf_Attribute){}), &value);
	return value;
}

static void put_text(struct dwarf_server *server, const char *text)
{
	vec_append(&server->reply, text, strnlen(text, MAX_TEXT_BYTES));
	vec_push(&server->reply, '\0');
}

static void put_place(struct dwarf_server *server, Dwarf_Die *unit, Dwarf_Die *function,
		      const char *file, Dwarf_Word line)
{
	const char *linked = function ? attribute_text(function, DW_AT_linkage_name) : NULL;
	const char *plain_name = function ? attribute_text(function, DW_AT_name) : NULL;
	const char *directory = attribute_text(unit, DW_AT_comp_dir);
	bool is_relative = file && *file != '/' && directory && !starts_with(file, directory);
	scoped(memory) char *name = linked && starts_with(linked, "_Z") ? demangle(linked) : NULL;
	scoped(memory) char *path =
		concat(is_relative ? directory : "", is_relative ? "/" : "", file, NULL);
	scoped(memory) char *digits = string_printf("%lu", line);

	put_text(server, name ?: plain_name ?: "");
	put_text(server, path);
	put_text(server, digits);
}

static void describe(struct dwarf_server *server, Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Die *function = find_function(server, unit, address), inlined[MAX_SCOPES], scope;
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	const char *file = dwarf_linesrc(row, NULL, NULL);
	size_t count = 0, file_count, sent = 0;
	Dwarf_Files *files = NULL;
	int line = 0;

	dwarf_lineno(row, &line);
	dwarf_getsrcfiles(unit, &files, &file_count);
	scope = function ? *function : *unit;
	while (function && count < MAX_SCOPES && enter_scope(&scope, address)) {
		if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
			inlined[count++] = scope;
	}
	/* Wrappers such as intrinsics are marked artificial, and their callers get the time. */
	while (count--) {
		if (!dwarf_hasattr_integrate(&inlined[count], DW_AT_artificial) &&
		    ++sent < SOURCE_MAX_PLACES)
			put_place(server, unit, &inlined[count], file, line);
		file = dwarf_filesrc(files, attribute_number(&inlined[count], DW_AT_call_file),
				     NULL, NULL);
		line = (int)attribute_number(&inlined[count], DW_AT_call_line);
	}
	put_place(server, unit, function, file, line);
}

/* With no descriptors to spare, libdw cannot open the files that DWARF may name. */
static bool confine(void)
{
	close_range(0, SERVER_SOCKET - 1, 0);
	closefrom(SERVER_SHARED_FILE + 1);
	prctl(PR_SET_NAME, "opscope-dwarf");
#ifndef __SANITIZE_ADDRESS__ /* whose shadow memory is past any limit */
	if (setrlimit(RLIMIT_DATA, &(struct rlimit){ MAX_DATA_BYTES, MAX_DATA_BYTES }) != 0)
		return false;
#endif
	return setrlimit(RLIMIT_NOFILE, &(struct rlimit){}) == 0 &&
	       setrlimit(RLIMIT_CORE, &(struct rlimit){}) == 0 &&
	       prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && setgroups(0, NULL) == 0 &&
	       setgid(NOBODY) == 0 && setuid(NOBODY) == 0;
}

int source_lines_serve(void)
{
	Dwarf *dwarf = confine() ? dwarf_begin(SERVER_FILE, DWARF_C_READ) : NULL;
	struct dwarf_server server = {};
	uint64_t address;

	/* libdw takes a section that it cannot decompress for an empty one. */
	if (!dwarf || dwarf_nextcu(dwarf, 0, &(Dwarf_Off){ 0 }, NULL, NULL, NULL, NULL) != 0)
		return EXIT_FAILURE;
	if (fcntl(SERVER_SHARED_FILE, F_GETFD) >= 0)
		dwarf_setalt(dwarf, dwarf_begin(SERVER_SHARED_FILE, DWARF_C_READ));
	index_units(&server, dwarf);
	malloc_trim(0);
	while (recv(SERVER_SOCKET, &address, sizeof(address), 0) == sizeof(address)) {
		Dwarf_Die *unit = find_die(&server.units, address);

		server.reply.count = 0;
		if (unit)
			describe(&server, unit, address);
		vec_push(&server.reply, '\0');
		send(SERVER_SOCKET, server.reply.items, server.reply.count, MSG_NOSIGNAL);
	}
	_exit(EXIT_SUCCESS);
}
