#include "arch/placement.h"

#include "arch/x86_64/entry_sites.h"
#include "arch/x86_64/tracking.h"
#include "base/table.h"

#define MAX_EPILOGUE_INSNS 32
/* A call may hit the probe on every branch. More of them than this cost more than the `ret`'s. */
#define MAX_EXIT_BRANCHES 4
#define MAX_LOOP_SEARCHES 64
#define CANARY_OFFSET 0x28

struct placer {
	struct body body;
	struct table sites; /* struct probe_site, by the index of its instruction */
	uint32_t loop_searches;
};

static struct site_layout *layout_at(struct placer *placer, uint32_t index)
{
	const struct insn *insn = &placer->body.insns.items[index];
	struct probe_site *site = table_get(&placer->sites, &index, struct probe_site);

	site->address = insn->address;
	site->layout.condition = insn->condition;
	if (body_probing(&placer->body, insn) == PROBE_STEPPED)
		site->layout.roles |= SITE_STEPPED;
	return &site->layout;
}

static bool reads_canary(const struct insn *insn)
{
	struct instruction instruction = insn_decode(insn);
	const ZydisDecodedOperand *source = &instruction.operands[1];

	return instruction.info.operand_count_visible == 2 &&
	       source->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	       source->mem.segment == ZYDIS_REGISTER_FS && source->mem.disp.value == CANARY_OFFSET;
}

/* Whether one call can pass the branch many times, which would make a probe there costly. */
static bool may_repeat(struct placer *placer, uint32_t branch)
{
	struct body *body = &placer->body;

	/* A failed canary check ends in a call that never returns, which the search cannot know. */
	if (branch && reads_canary(&body->insns.items[branch - 1]))
		return false;
	if (++placer->loop_searches > MAX_LOOP_SEARCHES)
		return true;
	/* So do an allocator's checks, and its loops that make calls are slow anyway. */
	body_search_from(body, branch, !body_reads_result(body));
	return body_was_reached(body, branch);
}

/* The first of the instructions that run straight into this `ret`. */
static uint32_t epilogue_start(const struct body *body, uint32_t ret, bool may_call)
{
	uint32_t start = ret;

	for (; start > 0 && ret - start < MAX_EPILOGUE_INSNS; start--) {
		enum flow before = body->insns.items[start - 1].flow;

		if (body_next(body, start - 1) != start)
			break;
		if (before == FLOW_CALL && may_call)
			may_call = false;
		else if (before != FLOW_NEXT)
			break;
	}
	return start;
}

/* Finds where the values that the function leaves at `ret` are, back at `from`. */
static bool find_exit_values(const struct body *body, uint32_t from, uint32_t ret, int result,
			     struct frame_places *places)
{
	struct tracking tracking = tracking_begin();
	bool is_found;

	if (!body_reads_result(body))
		return true;
	for (uint32_t i = from; i < ret; i++) {
		struct instruction instruction = insn_decode(&body->insns.items[i]);

		tracking_advance(&tracking, &instruction);
	}
	is_found = tracking_find_last(&tracking, DWARF_SP, 8, &places->sp) &&
		   tracking_find_last(&tracking, result, 8, &places->values[0]);
	for (uint32_t i = 0; i < UNWIND_SAVED_REGISTERS; i++)
		is_found &= tracking_find_last(&tracking, (int)unwind_saved_register(i), 8,
					       &places->saved[i]);
	return is_found && !(body->code->needs.placing == PLACE_OUTPUTS && tracking.has_stored);
}

struct edge {
	uint32_t from;
	uint32_t to;
	enum site_role role;
	struct frame_places places;
};

static bool can_exit_on(struct placer *placer, struct edge *edge, uint32_t ret)
{
	const struct body *body = &placer->body;
	const struct insn *insn = &body->insns.items[edge->from];
	const struct probe_site *site = table_find(&placer->sites, &edge->from);

	/* A site has room to describe only one way out. */
	if (body_reads_result(body) && site && site->layout.roles & SITE_EXIT)
		return false;
	return !insn->is_before_entry && body_probing(body, insn) == PROBE_EMULATED &&
	       find_exit_values(body, edge->to, ret, DWARF_RAX, &edge->places) &&
	       !(insn->flow == FLOW_BRANCH && may_repeat(placer, edge->from));
}

/* Moves the exit from a `ret` to the jumps that commit to it. Returns false if that cannot be. */
static bool exit_on_edges(struct placer *placer, uint32_t ret, bool may_call)
{
	const struct body *body = &placer->body;
	uint32_t start = epilogue_start(body, ret, may_call), branches = 0;
	const struct insn *insns = body->insns.items;
	scoped(vec) vec(struct edge) edges = {};

	if (body->has_computed_jump || (start <= body->start && body->start <= ret))
		return false;
	if (start > 0 && body_next(body, start - 1) == start) {
		if (insns[start - 1].flow != FLOW_BRANCH)
			return false;
		vec_push(&edges, { start - 1, start, SITE_EXIT_IF_NOT_TAKEN });
	} else {
		while (insns[start].is_padding && !insns[start].first_jumper)
			start++;
		/* Then it is reached in a way that we cannot see, as from the unwinder. */
		if (!insns[start].first_jumper)
			return false;
	}
	for (uint32_t i = start; i <= ret; i++) {
		for (uint32_t from = insns[i].first_jumper; from;
		     from = insns[from - 1].next_jumper)
			vec_push(&edges, { from - 1, i, SITE_EXIT_IF_TAKEN });
	}
	vec_for_each(edge, &edges) {
		branches += insns[edge->from].flow == FLOW_BRANCH;
		/* A branch with both of its ways in the epilogue would need two descriptions. */
		if (branches > MAX_EXIT_BRANCHES || !can_exit_on(placer, edge, ret) ||
		    (body_reads_result(body) && edge > edges.items &&
		     edge->from == edges.items[0].from))
			return false;
	}
	vec_for_each(edge, &edges) {
		struct site_layout *layout = layout_at(placer, edge->from);

		layout->roles |= edge->role;
		layout->exit = edge->places;
	}
	return true;
}

/* Returns false if the instruction cannot be probed. */
static bool exit_at(struct placer *placer, uint32_t index, uint8_t roles, int result)
{
	struct body *body = &placer->body;
	struct site_layout *layout;

	if (body_probing(body, &body->insns.items[index]) == PROBE_REFUSED)
		return false;
	layout = layout_at(placer, index);
	if (body_reads_result(body) && layout->roles & SITE_EXIT)
		return false;
	layout->roles |= roles;
	return find_exit_values(body, index, index, result, &layout->exit);
}

static bool mark_return(struct placer *placer, uint32_t ret)
{
	const struct function_code *code = placer->body.code;

	return exit_on_edges(placer, ret, false) ||
	       (code->needs.placing == PLACE_SPAN_BEFORE_CLEANUP &&
		exit_on_edges(placer, ret, true)) ||
	       exit_at(placer, ret, SITE_EXIT, DWARF_RAX);
}

static bool leaves_body(const struct body *body, const struct insn *insn)
{
	const struct function_code *code = body->code;

	if (insn->target != NO_INSN || insn->flow == FLOW_NEXT || insn->flow == FLOW_CALL ||
	    insn->flow == FLOW_TRAP)
		return false;
	if (insn->flow == FLOW_JUMP_COMPUTED && !body_reads_result(body))
		return false;
	/* With a frame still up, it goes to a case of a switch, or to the function's cold part. */
	return insn->flow == FLOW_JUMP_IMPORTED || code->is_frameless(code->context, insn->address);
}

static bool mark_tail_call(struct placer *placer, uint32_t index)
{
	const struct insn *insn = &placer->body.insns.items[index];

	if (!body_reads_result(&placer->body))
		return exit_at(placer, index, SITE_EXIT_IF_TAKEN | SITE_TAIL_IF_TAKEN, DWARF_RAX);
	switch (insn->destination) {
	case DESTINATION_PROBED:
		return true;
	case DESTINATION_RETURNS_ARGUMENT:
		return exit_at(placer, index, SITE_EXIT_IF_TAKEN, DWARF_RDI);
	default:
		return exit_at(placer, index, SITE_EXIT_IF_TAKEN | SITE_RESULT_UNSEEN, DWARF_RAX);
	}
}

static bool follows_an_entry(struct placer *placer, const entry_site_vec *entries, uint32_t index)
{
	vec_for_each(entry, entries) {
		body_search_from(&placer->body, entry->insn, true);
		if (entry->insn == index || body_was_reached(&placer->body, index))
			return true;
	}
	return false;
}

/* Returns false if some way out could not be given a site. */
static bool mark_exits(struct placer *placer, const entry_site_vec *entries)
{
	const struct body *body = &placer->body;
	bool has_all = true;

	for (uint32_t i = 0; i < body->insns.count; i++) {
		const struct insn *insn = &body->insns.items[i];

		if (insn->flow != FLOW_RETURN && !leaves_body(body, insn))
			continue;
		/* Only the calls that need no entry site leave here. */
		if (insn->is_before_entry && !body->has_computed_jump &&
		    !follows_an_entry(placer, entries, i))
			continue;
		if (insn->flow == FLOW_RETURN ? mark_return(placer, i) : mark_tail_call(placer, i))
			continue;
		/* An exit that no entry leads to is the next function's, in a stripped file. */
		has_all &= !body->has_computed_jump && !follows_an_entry(placer, entries, i);
	}
	return has_all;
}

static int compare_sites(const void *a, const void *b)
{
	return COMPARE(((const struct probe_site *)a)->address,
		       ((const struct probe_site *)b)->address);
}

static bool place(struct placer *placer)
{
	const struct function_code *code = placer->body.code;
	scoped(vec) entry_site_vec entries = {};

	if (!entry_sites_find(&placer->body, &entries))
		return false;
	vec_for_each(entry, &entries) {
		struct site_layout *layout = layout_at(placer, entry->insn);

		layout->roles |= SITE_ENTRY;
		layout->entry = entry->places;
	}
	if (code->needs.placing == PLACE_ENTRY)
		return true;
	if (!placer->body.is_whole)
		return !body_reads_result(&placer->body);
	return mark_exits(placer, &entries) ||
	       (code->may_use_hook_zone && !body_reads_result(&placer->body));
}

bool placement_find(const struct function_code *code, probe_site_vec *sites)
{
	struct placer placer = { .body = body_read(code) };
	bool is_placed = place(&placer);

	table_for_each(struct probe_site, site, &placer.sites) {
		if (is_placed)
			vec_push(sites, *site);
	}
	vec_sort(sites, compare_sites);
	table_clear(&placer.sites);
	body_cleanup(&placer.body);
	return is_placed;
}

struct site_layout placement_of_marker(uint8_t roles)
{
	struct site_layout layout = { .roles = roles,
				      .condition = BRANCH_ALWAYS,
				      .entry.sp = { VALUE_IN_REGISTER, register_slot(DWARF_SP) } };

	for (size_t i = 0; i < ARGUMENT_REGISTERS; i++)
		layout.entry.values[i] =
			(struct value_place){ VALUE_IN_REGISTER,
					      register_slot(argument_register(i)) };
	return layout;
}
