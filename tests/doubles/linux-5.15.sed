# Edits the BPF sources for Linux 5.10, where linux-5.15.h cannot do it with a macro.

# A task's state had another name and type.
s/unsigned int __state/long state/
s/\b__state\b/state/g

# The stand-in for the current task is NULL, and the search of its mappings has to run.
s/(tree = \(void \*\))task->mm/\1BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), mm)/

# A loop's body stays a function of its own, with all of its parameters.
s/static long name\(/static __noinline __attribute__((used)) long name(/

# A global function could not be given a pointer. It gets one from a map instead, which is what 5.15
# would give it: memory of that size, with any contents, or NULL.
/^__noinline \w+ \w+\((const )?struct \w+ \*/{
	:parameters
	N
	/\{$/!b parameters
	s/\(const struct/(struct/
	s/^__noinline (\w+) (\w+)\((struct \w+) \*(\w+)(.*)\n\{/STAND_IN_MEMORY(\2_memory, \3);\
#define \2(pointer, ...) (STAND_IN_ESCAPE(pointer), \2(0, ##__VA_ARGS__))\
__noinline \1 (\2)(__u64 unused\5\
{ \3 *\4 = bpf_map_lookup_elem(\&\2_memory, \&stand_in_index); STAND_IN_ESCAPE(unused);/
}
