#include "sources/memory/copies.h"

#include "sources/memory/sharing.h"

/* The kernel's count of resident pages lags, by a batch for each CPU that has faulted. */
#define MAX_BALANCE_PAGES 256

/* It must be a target, or the pages that it shares are nobody's in the total. Else 0. */
static pid_t parent_of(const struct source_context *context, struct process *process)
{
	struct copied_pages *copied = &process->memory.copied;
	const struct process *parent;
	struct proc_stat stat;

	if (!copied->is_examined && proc_read_stat(process->pid, process->pid, &stat) &&
	    stat.is_fork_without_exec)
		copied->parent = stat.parent;
	copied->is_examined = true;
	parent = table_find(&context->processes, &copied->parent);
	return parent && !parent->is_stand_in ? copied->parent : 0;
}

/* In pages. A fork's own size is not known until it is first read, some time after the fork. */
static uint64_t most_to_copy(const struct process *process)
{
	return MAX(process->memory.anonymous.last.bytes, process->inherited_bytes) / PAGE_BYTES;
}

uint64_t copies_in_sample(const struct source_context *context, struct process *process,
			  const struct stack_event *sample)
{
	struct copied_pages *copied = &process->memory.copied;
	pid_t parent = parent_of(context, process);
	int64_t balance = copied->balance + (int64_t)(sample->touch.faults - sample->touch.pages);
	uint64_t pages = 0;

	if (!parent)
		return 0;
	if (balance > 0 && sharing_has_diverged(process->pid, parent, sample->touch.start))
		pages = MIN((uint64_t)balance, sample->touch.faults);
	copied->balance = MAX(MIN(balance - (int64_t)pages, MAX_BALANCE_PAGES), -MAX_BALANCE_PAGES);
	/* Faults can come again and again, as when NUMA balancing moves pages. */
	pages = MIN(pages, MAX(most_to_copy(process), copied->pages) - copied->pages);
	copied->pages += pages;
	return pages;
}
