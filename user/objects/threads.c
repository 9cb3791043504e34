#include "objects/threads.h"

#include "base/proc.h"
#include "objects/dicts.h"
#include "objects/modules.h"
#include "objects/texts.h"

#define MAX_THREADS 65536
#define MAX_NAME_CHARACTERS 200
#define INT_FIRST_DIGIT 24 /* of 30 bits, which is more than a tid has */

/* A container's threads know themselves by the last of their ids. */
static void map_own_tids(struct table *tids, pid_t pid)
{
	scoped(vec) id_vec threads = proc_list_threads(pid);

	vec_for_each(tid, &threads) {
		uint32_t own_tid = proc_own_tid(pid, (pid_t)*tid) ?: *tid;

		*table_get(tids, &own_tid, uint32_t) = *tid;
	}
}

/* threading._active has each thread that is alive, by its id. */
static struct dict_entries active_threads(struct object_reader *reader)
{
	uint64_t modules = modules_of(
		reader, object_word(reader, reader->layout->main_interpreter + reader->load_bias));
	uint64_t active = dict_find(
		reader, module_globals(reader, dict_find(reader, modules, "threading")), "_active");

	return object_is(object_at(reader, active), OBJECT_DICT) ? dict_entries_of(reader, active)
								 : (struct dict_entries){};
}

thread_name_vec thread_names_read(pid_t pid, const struct cpython *python, uint64_t load_bias)
{
	scoped(object_reader) struct object_reader reader;
	scoped(table) struct table tids = {};
	thread_name_vec names = {};
	struct dict_entries threads;

	object_reader_open(&reader, pid, python, load_bias);
	threads = active_threads(&reader);
	if (threads.count)
		map_own_tids(&tids, pid);
	for (uint64_t i = 0; i < MIN(threads.count, MAX_THREADS); i++) {
		uint64_t thread = dict_value(&reader, &threads, i);
		uint64_t number = attribute_find(&reader, thread, "_native_id");
		uint32_t own_tid = object_field(&reader, number, INT_FIRST_DIGIT);
		const uint32_t *tid = table_find(&tids, &own_tid);
		char *name =
			tid && object_is(object_at(&reader, number), OBJECT_INT)
				? string_read(&reader, attribute_find(&reader, thread, "_name"),
					      MAX_NAME_CHARACTERS)
				: NULL;

		if (name)
			vec_push(&names, { *tid, name });
	}
	return names;
}

void thread_names_cleanup(thread_name_vec *names)
{
	vec_for_each(thread, names)
		free(thread->name);
	vec_free(names);
}
