#include "arch/placement.h"

#include "arch/decode.h"
#include "unwind.h"

#define MAX_PROLOGUE_STEPS 16
#define MAX_EPILOGUE_STEPS 32
/* A call may pass every branch that guards an epilogue. More than this cost more than a step. */
#define MAX_EXIT_BRANCHES 4
#define MAX_LOOP_SEARCHES 64
#define CANARY_OFFSET 0x28
#define OUTSIDE UINT32_MAX

enum probing {
	PROBE_REFUSED,
	PROBE_STEPPED,
	PROBE_EMULATED,
};

struct step {
	uint32_t offset;
	uint32_t target;       /* the index of the step that it jumps to, or OUTSIDE */
	uint32_t first_jumper; /* 1 + the index of a step that jumps here */
	uint32_t next_jumper;  /* 1 + the index of another step with the same target */
	uint32_t searched;     /* the last loop search that came here */
	uint8_t flow;
	uint8_t condition;
	uint8_t roles;
	bool is_padding;
};

struct body {
	const struct function_code *code;
	vec(struct step) steps;
	bool whole; /* every byte decoded, and every jump lands on an instruction */
	bool has_computed_jump;
	uint32_t searches;
};

static void body_cleanup(struct body *body)
{
	vec_free(&body->steps);
}

static struct instruction decode_step(const struct body *body, const struct step *step)
{
	struct instruction instruction = {};

	decode_instruction(body->code->bytes + step->offset, body->code->size_bytes - step->offset,
			   step->offset, &instruction);
	return instruction;
}

static bool is_jcc(const ZydisDecodedInstruction *info)
{
	return (info->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && (info->opcode & 0xf0) == 0x70) ||
	       (info->opcode_map == ZYDIS_OPCODE_MAP_0F && (info->opcode & 0xf0) == 0x80);
}

/*
 * One site that the kernel refuses fails its whole link. Worse, some kernels take a vector
 * instruction for the jump or nop that shares its opcode, and run that instead.
 */
static enum probing probing_of(const struct body *body, const struct step *step)
{
	struct instruction instruction = decode_step(body, step);
	const ZydisDecodedInstruction *info = &instruction.info;
	bool jumps = step->flow == FLOW_JUMP || step->flow == FLOW_BRANCH;

	if (info->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY || step->flow == FLOW_TRAP)
		return PROBE_REFUSED;
	for (int i = 0; i < info->raw.prefix_count; i++) {
		if (strchr("\xf0\x26\x2e\x36\x3e", info->raw.prefixes[i].value) ||
		    (jumps && info->raw.prefixes[i].value == 0x66))
			return PROBE_REFUSED;
	}
	if (jumps)
		return step->flow == FLOW_JUMP || is_jcc(info) ? PROBE_EMULATED : PROBE_REFUSED;
	switch (info->meta.category) {
	case ZYDIS_CATEGORY_PUSH:
		return (info->opcode & 0xf8) == 0x50 && info->length <= 2 ? PROBE_EMULATED
									  : PROBE_STEPPED;
	case ZYDIS_CATEGORY_NOP:
	case ZYDIS_CATEGORY_WIDENOP:
		/* New kernels rewrite a five-byte nop into a call, which overwrites the red zone.
		 */
		return info->length == 1 ? PROBE_EMULATED : PROBE_REFUSED;
	case ZYDIS_CATEGORY_CALL: /* emulating its push does not grow the stack */
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_SYSTEM:
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_IO:
	case ZYDIS_CATEGORY_IOSTRINGOP:
	case ZYDIS_CATEGORY_STRINGOP:
	case ZYDIS_CATEGORY_FLAGOP:
		return PROBE_REFUSED;
	default:
		return PROBE_STEPPED;
	}
}

static bool reads_canary(const struct body *body, const struct step *step)
{
	struct instruction instruction = decode_step(body, step);
	const ZydisDecodedOperand *source = &instruction.operands[1];

	return instruction.info.operand_count_visible == 2 &&
	       source->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	       source->mem.segment == ZYDIS_REGISTER_FS && source->mem.disp.value == CANARY_OFFSET;
}

static int compare_offsets(const void *offset, const void *step)
{
	return COMPARE(*(const uint32_t *)offset, ((const struct step *)step)->offset);
}

static void link_jumps(struct body *body)
{
	vec_for_each(step, &body->steps) {
		struct step *target;

		if (step->target == OUTSIDE)
			continue;
		target = bsearch(&step->target, body->steps.items, body->steps.count, sizeof(*step),
				 compare_offsets);
		step->target = target ? target - body->steps.items : OUTSIDE;
		body->whole &= target != NULL;
		if (target) {
			step->next_jumper = target->first_jumper;
			target->first_jumper = step - body->steps.items + 1;
		}
	}
}

static struct body read_body(const struct function_code *code)
{
	struct body body = { .code = code };
	struct instruction instruction;
	size_t offset = 0;

	while (offset < code->size_bytes &&
	       decode_outline(code->bytes + offset, code->size_bytes - offset, offset,
			      &instruction)) {
		bool jumps = instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH;
		struct step step = {
			.offset = offset,
			.target = jumps && instruction.target < code->size_bytes
					  ? instruction.target
					  : OUTSIDE,
			.flow = instruction.flow,
			.condition = instruction.flow == FLOW_BRANCH ? instruction.info.opcode & 15
								     : SITE_ALWAYS,
			.is_padding = instruction.info.mnemonic == ZYDIS_MNEMONIC_NOP,
		};

		vec_push(&body.steps, step);
		body.has_computed_jump |= instruction.flow == FLOW_JUMP_COMPUTED;
		offset += instruction.info.length;
	}
	body.whole = offset == code->size_bytes;
	link_jumps(&body);
	return body;
}

static struct step *find_entry(struct body *body)
{
	static const int arguments[] = { DWARF_RDI, DWARF_RSI, DWARF_RDX,
					 DWARF_RCX, DWARF_R8,  DWARF_R9 };
	uint16_t kept = 1 << DWARF_SP;
	struct step *fallback = NULL;

	for (size_t i = 0; i < MIN(body->code->kept_arguments, ARRAY_SIZE(arguments)); i++)
		kept |= 1 << arguments[i];
	for (size_t i = 0; i < MIN(body->steps.count, MAX_PROLOGUE_STEPS); i++) {
		struct step *step = &body->steps.items[i];
		struct instruction instruction = decode_step(body, step);
		enum probing probing = probing_of(body, step);

		/* A loop comes back here, so its turns would count as calls. */
		if (step->first_jumper)
			break;
		if (probing == PROBE_EMULATED)
			return step;
		if (!fallback && probing == PROBE_STEPPED)
			fallback = step;
		if (step->flow != FLOW_NEXT || decode_written_registers(&instruction) & kept)
			break;
	}
	return fallback;
}

static struct site site_of(const struct body *body, const struct step *step)
{
	return (struct site){
		.offset = step->offset,
		.roles = step->roles | (probing_of(body, step) == PROBE_STEPPED ? SITE_STEPPED : 0),
		.condition = step->condition,
	};
}

bool placement_find_entry(const struct function_code *code, struct site *site)
{
	scoped(body) struct body body = read_body(code);
	struct step *entry = find_entry(&body);

	if (!entry)
		return false;
	entry->roles = SITE_ENTRY;
	*site = site_of(&body, entry);
	return true;
}

static bool falls_through(const struct step *step)
{
	return step->flow == FLOW_NEXT || step->flow == FLOW_CALL || step->flow == FLOW_BRANCH;
}

static void push_successors(const struct body *body, uint32_t index, id_vec *pending)
{
	const struct step *step = &body->steps.items[index];

	if (step->target != OUTSIDE)
		vec_push(pending, step->target);
	if (falls_through(step) && index + 1 < body->steps.count)
		vec_push(pending, index + 1);
}

static bool may_repeat(struct body *body, uint32_t branch)
{
	scoped(vec) id_vec pending = {};

	/* The canary's other path ends in a call that never returns, which the search cannot know.
	 */
	if (branch && reads_canary(body, &body->steps.items[branch - 1]))
		return false;
	if (++body->searches > MAX_LOOP_SEARCHES)
		return true;
	push_successors(body, branch, &pending);
	while (pending.count) {
		uint32_t index = pending.items[--pending.count];

		if (index == branch)
			return true;
		if (body->steps.items[index].searched != body->searches)
			push_successors(body, index, &pending);
		body->steps.items[index].searched = body->searches;
	}
	return false;
}

/* The first of the steps that run straight into this `ret`. */
static uint32_t epilogue_start(const struct body *body, uint32_t ret, bool may_call)
{
	uint32_t start = ret;

	for (; start > 0 && ret - start < MAX_EPILOGUE_STEPS; start--) {
		enum flow before = body->steps.items[start - 1].flow;

		if (before == FLOW_CALL && may_call)
			may_call = false;
		else if (before != FLOW_NEXT)
			break;
	}
	return start;
}

struct edge {
	uint32_t from;
	enum site_role role;
};

/* Moves the exit from a `ret` to the jumps that commit to it. Returns false if that cannot be. */
static bool exit_on_edges(struct body *body, uint32_t ret, bool may_call)
{
	uint32_t start = epilogue_start(body, ret, may_call), branches = 0;
	scoped(vec) vec(struct edge) edges = {};
	struct step *steps = body->steps.items;

	if (start == 0 || body->has_computed_jump)
		return false;
	if (steps[start - 1].flow == FLOW_BRANCH) {
		vec_push(&edges, { start - 1, SITE_EXIT_IF_NOT_TAKEN });
	} else if (falls_through(&steps[start - 1])) {
		return false;
	} else {
		while (steps[start].is_padding && !steps[start].first_jumper)
			start++;
		/* Then it is reached in a way that we cannot see, as from the unwinder. */
		if (!steps[start].first_jumper)
			return false;
	}
	for (uint32_t i = start; i <= ret; i++) {
		for (uint32_t from = steps[i].first_jumper; from;
		     from = steps[from - 1].next_jumper)
			vec_push(&edges, { from - 1, SITE_EXIT_IF_TAKEN });
	}
	vec_for_each(edge, &edges) {
		if (probing_of(body, &steps[edge->from]) != PROBE_EMULATED)
			return false;
		if (steps[edge->from].flow == FLOW_BRANCH &&
		    (++branches > MAX_EXIT_BRANCHES || may_repeat(body, edge->from)))
			return false;
	}
	vec_for_each(edge, &edges)
		steps[edge->from].roles |= edge->role;
	return true;
}

static bool is_tail_call(const struct function_code *code, const struct step *step)
{
	bool leaves =
		(step->flow == FLOW_JUMP || step->flow == FLOW_BRANCH) && step->target == OUTSIDE;

	/* With a frame still up, it goes to the function's cold part. */
	return step->flow == FLOW_JUMP_IMPORTED ||
	       (leaves && code->is_frameless(code->context, step->offset));
}

static void mark_exits(const struct function_code *code, struct body *body)
{
	for (uint32_t i = 0; i < body->steps.count; i++) {
		struct step *step = &body->steps.items[i];
		bool is_tail = is_tail_call(code, step);

		if ((!is_tail && step->flow != FLOW_RETURN) ||
		    probing_of(body, step) == PROBE_REFUSED)
			continue;
		if (is_tail)
			step->roles |= SITE_EXIT_IF_TAKEN | SITE_TAIL_IF_TAKEN;
		else if (!exit_on_edges(body, i, false) &&
			 !(code->ends_with_cleanup && exit_on_edges(body, i, true)))
			step->roles |= SITE_EXIT;
	}
}

site_vec placement_find_all(const struct function_code *code)
{
	scoped(body) struct body body = read_body(code);
	struct step *entry = find_entry(&body);
	site_vec sites = {};

	if (!entry)
		return sites;
	entry->roles = SITE_ENTRY;
	if (body.whole)
		mark_exits(code, &body);
	vec_for_each(step, &body.steps) {
		if (step->roles)
			vec_push(&sites, site_of(&body, step));
	}
	return sites;
}

site_vec placement_find_returns(const struct function_code *code)
{
	scoped(body) struct body body = read_body(code);
	site_vec sites = {};

	vec_for_each(step, &body.steps) {
		if (body.whole && step->flow == FLOW_RETURN &&
		    probing_of(&body, step) != PROBE_REFUSED)
			vec_push(&sites, { step->offset, SITE_EXIT | SITE_STEPPED, SITE_ALWAYS });
	}
	return sites;
}
