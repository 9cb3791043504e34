#include "arch/calls.h"

#include "arch/x86_64/decode.h"

#define OPCODE_CALL 0xe8
#define OPCODE_JUMP 0xe9
#define OPCODE_INDIRECT 0xff
#define MODRM_CALL_SLOT 0x15
#define MODRM_JUMP_SLOT 0x25
#define ENDBR_BYTES 4
#define BND_PREFIX_BYTES 1

/* The length of the opcode here, if it is one that goes by this route. Otherwise 0. */
static size_t opcode_bytes(const uint8_t *bytes, enum call_route route)
{
	if (route == CALL_DIRECT)
		return bytes[0] == OPCODE_CALL || bytes[0] == OPCODE_JUMP ? 1 : 0;
	if (bytes[0] != OPCODE_INDIRECT)
		return 0;
	return bytes[1] == MODRM_CALL_SLOT || bytes[1] == MODRM_JUMP_SLOT ? 2 : 0;
}

call_site_vec calls_find(const uint8_t *bytes, size_t size_bytes, uint64_t address,
			 const address_vec *callees, enum call_route route)
{
	call_site_vec sites = {};
	int32_t distance;

	for (size_t at = 0; callees->count && at + 2 + sizeof(distance) <= size_bytes; at++) {
		size_t length = opcode_bytes(bytes + at, route);

		if (!length)
			continue;
		memcpy(&distance, bytes + at + length, sizeof(distance));
		for (size_t i = 0; i < callees->count; i++) {
			if (callees->items[i] ==
			    address + at + length + sizeof(distance) + distance)
				vec_push(&sites, { address + at, i });
		}
	}
	return sites;
}

address_vec calls_stub_starts(uint64_t jump_address)
{
	address_vec starts = {};

	vec_push(&starts, jump_address);
	vec_push(&starts, jump_address - BND_PREFIX_BYTES);
	vec_push(&starts, jump_address - ENDBR_BYTES);
	vec_push(&starts, jump_address - ENDBR_BYTES - BND_PREFIX_BYTES);
	return starts;
}

struct constants {
	register_mask known; /* a bit for each register, by DWARF number */
	uint64_t values[UNWIND_REGISTERS];
};

/* A write to 32 bits of a register clears the rest, and a narrower write does not. */
static int register_of(const ZydisDecodedOperand *operand)
{
	return operand->size >= 32 ? decode_low_register(operand) : NO_REGISTER;
}

/* Whether the instruction gives its first operand a known value. */
static bool result_of(const struct instruction *instruction, const struct constants *constants,
		      uint64_t *value)
{
	const ZydisDecodedOperand *source = &instruction->operands[1];
	int from = register_of(source);

	*value = 0;
	if (instruction->info.mnemonic == ZYDIS_MNEMONIC_XOR)
		return from == register_of(&instruction->operands[0]);
	if (instruction->info.mnemonic != ZYDIS_MNEMONIC_MOV)
		return false;
	if (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		*value = source->imm.value.u;
		return true;
	}
	if (from == NO_REGISTER)
		return false;
	*value = constants->values[from];
	return constants->known >> from & 1;
}

static void apply(struct constants *constants, const struct instruction *instruction)
{
	int to = instruction->info.operand_count_visible == 2
			 ? register_of(&instruction->operands[0])
			 : NO_REGISTER;
	uint64_t value;
	bool is_known = to != NO_REGISTER && result_of(instruction, constants, &value);

	constants->known &= ~decode_written_registers(instruction);
	if (instruction->flow == FLOW_CALL)
		constants->known &= UNWIND_SAVED_MASK;
	if (is_known) {
		constants->known |= 1 << to;
		constants->values[to] = value;
	}
}

/* It reads straight down the code: compilers load constant arguments just before their call. */
struct call_arguments calls_read_arguments(const uint8_t *bytes, size_t size_bytes)
{
	struct call_arguments arguments = {};
	struct constants constants = {};
	struct instruction instruction;

	for (size_t at = 0; at < size_bytes; at += instruction.info.length) {
		if (!decode_instruction(bytes + at, size_bytes - at, at, &instruction))
			break;
		apply(&constants, &instruction);
	}
	for (int i = 0; i < ARGUMENT_REGISTERS; i++) {
		arguments.is_constant[i] = constants.known >> argument_register(i) & 1;
		arguments.values[i] = constants.values[argument_register(i)];
	}
	return arguments;
}
