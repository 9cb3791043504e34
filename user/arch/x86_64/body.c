#include "arch/x86_64/body.h"

#define MAX_PARTS 64
#define UNKNOWN_PART_BYTES 16384

/* A run of code that has been decoded, or is about to be. */
struct code_part {
	uint64_t start;
	uint64_t end; /* if it is not known, the part ends at its first jump or return */
	bool has_hook_zone;
};

typedef vec(struct code_part) part_vec;

void body_cleanup(struct body *body)
{
	vec_for_each(buffer, &body->buffers)
		free(*buffer);
	vec_free(&body->buffers);
	vec_free(&body->insns);
}

struct instruction insn_decode(const struct insn *insn)
{
	struct instruction instruction = {};

	decode_instruction(insn->bytes, insn->size_bytes, insn->address, &instruction);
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
static enum probing kernel_probing(const struct insn *insn)
{
	struct instruction instruction = insn_decode(insn);
	const ZydisDecodedInstruction *info = &instruction.info;
	bool jumps = insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH;

	if (info->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY || insn->flow == FLOW_TRAP)
		return PROBE_REFUSED;
	/* It refuses the prefixes lock, es, cs, ss and ds, and on a jump the operand size. */
	for (int i = 0; i < info->raw.prefix_count; i++) {
		if (strchr("\xf0\x26\x2e\x36\x3e", info->raw.prefixes[i].value) ||
		    (jumps && info->raw.prefixes[i].value == 0x66))
			return PROBE_REFUSED;
	}
	if (jumps)
		return insn->flow == FLOW_JUMP || is_jcc(info) ? PROBE_EMULATED : PROBE_REFUSED;
	switch (info->meta.category) {
	case ZYDIS_CATEGORY_PUSH:
		return (info->opcode & 0xf8) == 0x50 && info->length <= 2 ? PROBE_EMULATED
									  : PROBE_STEPPED;
	case ZYDIS_CATEGORY_NOP:
	case ZYDIS_CATEGORY_WIDENOP:
		/* New kernels turn a five-byte nop into a call, which overwrites the red zone. */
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

enum probing body_probing(const struct body *body, const struct insn *insn)
{
	if (insn->is_in_hook_zone && !body->code->may_use_hook_zone)
		return PROBE_REFUSED;
	return kernel_probing(insn);
}

static bool falls_through(enum flow flow)
{
	return flow == FLOW_NEXT || flow == FLOW_CALL || flow == FLOW_BRANCH;
}

struct destination body_destination(const struct body *body, const struct insn *insn)
{
	struct instruction instruction = insn_decode(insn);
	const struct function_code *code = body->code;
	const ZydisDecodedOperand *operand = &instruction.operands[0];

	if (code->follow && instruction.info.raw.imm[0].is_relative)
		return code->follow(code->context, instruction.target, false);
	if (code->follow && operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	    operand->mem.base == ZYDIS_REGISTER_RIP)
		return code->follow(code->context,
				    insn->address + insn->size_bytes + operand->mem.disp.value,
				    true);
	return (struct destination){ DESTINATION_UNKNOWN };
}

static bool is_decoded(const part_vec *parts, uint64_t address)
{
	vec_for_each(part, parts) {
		if (address >= part->start && address < part->end)
			return true;
	}
	return false;
}

/* Code of unknown size can end in a call that never returns, with another function behind it. */
static bool ends_unknown_part(const struct function_code *code, const struct insn *insn)
{
	if (insn->flow != FLOW_CALL && !insn->is_padding)
		return !falls_through(insn->flow);
	return code->follow &&
	       code->follow(code->context, insn->address + insn->size_bytes, false).kind !=
		       DESTINATION_CODE;
}

static void decode_part(struct body *body, part_vec *parts, struct code_part part)
{
	const struct function_code *code = body->code;
	size_t size_bytes = part.end ? part.end - part.start : UNKNOWN_PART_BYTES;
	uint8_t *bytes = *vec_push(&body->buffers, xmalloc(MIN(size_bytes, PLACEMENT_MAX_BYTES)));
	size_t read_bytes =
		code->read(code->context, part.start, bytes, MIN(size_bytes, PLACEMENT_MAX_BYTES));
	struct instruction instruction;
	bool has_ended = false;
	size_t at = 0;

	while (!has_ended &&
	       decode_outline(bytes + at, read_bytes - at, part.start + at, &instruction)) {
		bool jumps = instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH;
		struct insn insn = {
			.address = part.start + at,
			.target_address = jumps ? instruction.target : 0,
			.bytes = bytes + at,
			.target = NO_INSN,
			.size_bytes = instruction.info.length,
			.flow = instruction.flow,
			.condition = instruction.flow == FLOW_BRANCH ? instruction.info.opcode & 15
								     : BRANCH_ALWAYS,
			.is_padding = instruction.info.mnemonic == ZYDIS_MNEMONIC_NOP,
			.begins_function = part.end && !at,
			.is_in_hook_zone = (part.has_hook_zone && at < HOOK_ZONE_BYTES) ||
					   part.start + at - code->address <
						   MIN(code->size_bytes, HOOK_ZONE_BYTES),
		};

		vec_push(&body->insns, insn);
		body->has_computed_jump |= insn.flow == FLOW_JUMP_COMPUTED;
		at += insn.size_bytes;
		has_ended = is_decoded(parts, part.start + at) ||
			    (part.end ? at == size_bytes : ends_unknown_part(code, &insn));
	}
	body->is_whole &= has_ended;
	vec_push(parts, { part.start, part.start + at });
}

static void add_destination(struct body *body, part_vec *parts, struct destination destination)
{
	struct code_part part = { .start = destination.address };

	if (is_decoded(parts, destination.address))
		return;
	if (destination.end && !is_decoded(parts, destination.start))
		part = (struct code_part){ destination.start, destination.end,
					   destination.has_hook_zone };
	decode_part(body, parts, part);
}

static bool writes_sp(const struct insn *insn)
{
	struct instruction instruction = insn_decode(insn);

	return decode_written_registers(&instruction) & 1 << DWARF_SP;
}

/* A function that only calls another, as a sized delete may, can have its site in the callee. */
static bool is_only_call(const struct body *body, size_t index)
{
	const struct site_needs *needs = &body->code->needs;
	const struct insn *insn = &body->insns.items[index];

	return needs->counts_only_work && needs->placing == PLACE_ENTRY && insn->is_in_hook_zone &&
	       insn->flow == FLOW_CALL && index + 2 < body->insns.count &&
	       insn[1].flow == FLOW_NEXT && insn[2].flow == FLOW_RETURN && writes_sp(&insn[1]);
}

static void follow_jumps(struct body *body, part_vec *parts)
{
	for (size_t i = 0; i < body->insns.count; i++) {
		struct insn *insn = &body->insns.items[i];
		struct destination destination;
		/* A jump back to the start is a new call, of what may be a DESTINATION_PROBED. */
		bool restarts = body->code->follow && insn->target_address == body->code->address;

		if (insn->flow != FLOW_JUMP_IMPORTED && !restarts && !is_only_call(body, i) &&
		    (!insn->target_address || is_decoded(parts, insn->target_address)))
			continue;
		destination = body_destination(body, insn);
		if (destination.kind == DESTINATION_CODE && parts->count >= MAX_PARTS)
			destination.kind = DESTINATION_UNKNOWN;
		insn->destination = destination.kind;
		insn->target_address =
			destination.kind == DESTINATION_CODE ? destination.address : 0;
		if (insn->target_address)
			add_destination(body, parts, destination);
	}
}

static int compare_insns(const void *a, const void *b)
{
	return COMPARE(((const struct insn *)a)->address, ((const struct insn *)b)->address);
}

static uint32_t insn_at(const struct body *body, uint64_t address)
{
	size_t count = vec_count_until(&body->insns, address, address);

	return count && body->insns.items[count - 1].address == address ? count - 1 : NO_INSN;
}

static void link_jumps(struct body *body)
{
	vec_for_each(insn, &body->insns) {
		struct insn *target;

		if (!insn->target_address)
			continue;
		insn->target = insn_at(body, insn->target_address);
		if (insn->target == NO_INSN) {
			body->is_whole = false;
			continue;
		}
		target = &body->insns.items[insn->target];
		insn->next_jumper = target->first_jumper;
		target->first_jumper = insn - body->insns.items + 1;
	}
}

struct body body_read(const struct function_code *code)
{
	struct body body = { .code = code, .is_whole = true };
	scoped(vec) part_vec parts = {};

	decode_part(&body, &parts,
		    (struct code_part){ code->address, code->address + code->size_bytes, true });
	follow_jumps(&body, &parts);
	if (parts.count > 1)
		vec_sort(&body.insns, compare_insns);
	link_jumps(&body);
	body.start = insn_at(&body, code->address);
	return body;
}

uint32_t body_next(const struct body *body, uint32_t index)
{
	const struct insn *insn = &body->insns.items[index];

	if (!falls_through(insn->flow) || index + 1 == body->insns.count ||
	    insn[1].begins_function || insn[1].address != insn->address + insn->size_bytes)
		return NO_INSN;
	return index + 1;
}

void body_search_from(struct body *body, uint32_t index, bool passes_calls)
{
	scoped(vec) id_vec pending = {};

	body->searches++;
	vec_push(&pending, body->insns.items[index].target);
	vec_push(&pending, body_next(body, index));
	while (pending.count) {
		struct insn *insn;

		index = pending.items[--pending.count];
		if (index == NO_INSN || body_was_reached(body, index))
			continue;
		insn = &body->insns.items[index];
		insn->searched = body->searches;
		vec_push(&pending, insn->target);
		if (passes_calls || insn->flow != FLOW_CALL)
			vec_push(&pending, body_next(body, index));
	}
}
