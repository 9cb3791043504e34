#include "arch/go_runtime.h"

#include "arch/x86_64/decode.h"

/*
 * The function loads g from fs:[offset], or from fs:[register] with the offset moved into that
 * register just before. Its last comparison is of g with m.curg. In a shared library the offset
 * comes from the loader, and is not found.
 */
struct go_layout go_runtime_layout(const uint8_t *bytes, size_t size_bytes)
{
	struct instruction instruction;
	const ZydisDecodedOperand *second = &instruction.operands[1];
	struct go_layout layout = {};
	int64_t moved = 0;

	for (size_t at = 0; decode_instruction(bytes + at, size_bytes - at, at, &instruction);
	     at += instruction.info.length) {
		bool has_two = instruction.info.operand_count_visible == 2;
		bool reads_memory = has_two && second->type == ZYDIS_OPERAND_TYPE_MEMORY;

		if (reads_memory && second->mem.segment == ZYDIS_REGISTER_FS)
			layout.g_in_tls =
				(__s32)(second->mem.base ? moved : second->mem.disp.value);
		else if (reads_memory && instruction.info.mnemonic == ZYDIS_MNEMONIC_CMP)
			layout.curg_in_m = second->mem.disp.value;
		moved = has_two && second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE
				? second->imm.value.s
				: 0;
	}
	return layout.g_in_tls && layout.curg_in_m ? layout : (struct go_layout){};
}

unsigned int go_runtime_count_switches(const uint8_t *bytes, size_t size_bytes)
{
	struct instruction instruction;
	unsigned int count = 0;

	for (size_t at = 0; decode_instruction(bytes + at, size_bytes - at, at, &instruction);
	     at += instruction.info.length)
		count += instruction.info.mnemonic == ZYDIS_MNEMONIC_MOV &&
			 decode_whole_register(&instruction.operands[0]) == DWARF_SP;
	return count;
}
