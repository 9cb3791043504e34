#include "stacks/elf/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define MAX_TERMS 8
#define MAX_ROWS_RETRACED 10
#define BASE_CFA UNWIND_REGISTERS
#define BASE_NONE (-1)

struct cfi {
	Dwarf_CFI *table;
};

/*
 * What the expressions that compilers emit come to: a constant (no base), or
 * ((base + before_align) & -(1 << align_log2)) + offset, or *(base + offset) + addend.
 */
struct cfi_term {
	int base;
	bool loaded;
	int align_log2;
	int64_t before_align;
	int64_t offset;
	int64_t addend;
};

struct evaluator {
	struct cfi_term terms[MAX_TERMS];
	size_t depth;
	uint64_t pc;
};

static struct cfi_term constant(uint64_t value)
{
	return (struct cfi_term){ .base = BASE_NONE, .offset = (int64_t)value };
}

static bool push(struct evaluator *evaluator, struct cfi_term term)
{
	if (evaluator->depth == MAX_TERMS)
		return false;
	evaluator->terms[evaluator->depth++] = term;
	return true;
}

static bool push_register(struct evaluator *evaluator, uint64_t number, uint64_t offset)
{
	/* The procedure linkage table's rule tests the low bits of the pc. */
	if (number == DWARF_RETURN_ADDRESS)
		return push(evaluator, constant(evaluator->pc + offset));
	return number < UNWIND_REGISTERS &&
	       push(evaluator, (struct cfi_term){ .base = (int)number, .offset = (int64_t)offset });
}

static void add(struct cfi_term *term, uint64_t amount)
{
	int64_t *sum = term->loaded ? &term->addend : &term->offset;

	*sum = (int64_t)(*sum + amount);
}

static bool apply_mask(struct cfi_term *term, uint64_t mask)
{
	if (term->base == BASE_NONE) {
		term->offset &= (int64_t)mask;
		return true;
	}
	if (term->loaded || term->align_log2 || __builtin_popcountll(-mask) != 1)
		return false;
	term->align_log2 = __builtin_ctzll(mask);
	term->before_align = term->offset;
	term->offset = 0;
	return true;
}

static bool apply_binary(struct evaluator *evaluator, uint8_t atom)
{
	struct cfi_term *left;
	uint64_t right;

	if (evaluator->depth < 2 || evaluator->terms[evaluator->depth - 1].base != BASE_NONE)
		return false;
	right = evaluator->terms[--evaluator->depth].offset;
	left = &evaluator->terms[evaluator->depth - 1];
	if (atom == DW_OP_and)
		return apply_mask(left, right);
	if (atom == DW_OP_plus || atom == DW_OP_minus) {
		add(left, atom == DW_OP_plus ? right : -right);
		return true;
	}
	left->offset = atom == DW_OP_ge ? left->offset >= (int64_t)right
					: (int64_t)((uint64_t)left->offset << (right & 63));
	return left->base == BASE_NONE;
}

static bool apply(struct evaluator *evaluator, const Dwarf_Op *op)
{
	struct cfi_term *top = evaluator->depth ? &evaluator->terms[evaluator->depth - 1] : NULL;

	switch (op->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return push(evaluator, constant(op->atom - DW_OP_lit0));
	case DW_OP_const1u ... DW_OP_consts:
		return push(evaluator, constant(op->number));
	case DW_OP_breg0 ... DW_OP_breg31:
		return push_register(evaluator, op->atom - DW_OP_breg0, op->number);
	case DW_OP_bregx:
		return push_register(evaluator, op->number, op->number2);
	case DW_OP_call_frame_cfa:
		return push(evaluator, (struct cfi_term){ .base = BASE_CFA });
	case DW_OP_plus_uconst:
		return push(evaluator, constant(op->number)) && apply_binary(evaluator, DW_OP_plus);
	case DW_OP_deref:
		if (!top || top->loaded)
			return false;
		top->loaded = true;
		return true;
	case DW_OP_plus:
	case DW_OP_minus:
	case DW_OP_and:
	case DW_OP_ge:
	case DW_OP_shl:
		return apply_binary(evaluator, op->atom);
	default:
		return false;
	}
}

static bool evaluate(const Dwarf_Op *ops, size_t count, uint64_t pc, struct cfi_term *result)
{
	struct evaluator evaluator = { .pc = pc };

	for (size_t i = 0; i < count; i++) {
		if (!apply(&evaluator, &ops[i]))
			return false;
	}
	if (!evaluator.depth)
		return false;
	*result = evaluator.terms[evaluator.depth - 1];
	return result->base != BASE_NONE && result->offset == (int32_t)result->offset &&
	       result->addend == (int32_t)result->addend &&
	       result->before_align == (int16_t)result->before_align;
}

static bool read_cfa(Dwarf_Frame *frame, uint64_t pc, struct unwind_rule *rule)
{
	struct cfi_term term;
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) != 0 || !evaluate(ops, count, pc, &term) ||
	    term.base == BASE_CFA || term.align_log2)
		return false;
	rule->flags |= term.loaded ? RULE_CFA_INDIRECT : 0;
	rule->cfa_register = term.base;
	rule->cfa_offset = (int32_t)term.offset;
	rule->cfa_addend = (int32_t)term.addend;
	return true;
}

/* A rule can name one register besides the CFA's. */
static bool use_frame_register(struct unwind_rule *rule, uint64_t number)
{
	if (number >= UNWIND_REGISTERS ||
	    (rule->flags & RULE_USES_FRAME && rule->frame_register != number))
		return false;
	rule->flags |= RULE_USES_FRAME;
	rule->frame_register = number;
	return true;
}

/*
 * UNWIND_SAME stands for "undefined" too: libdw's defaults can leave a callee-saved register
 * undefined, though a function that does not mention it has kept it.
 */
static struct unwind_slot read_slot(Dwarf_Frame *frame, int number, uint64_t pc,
				    struct unwind_rule *rule)
{
	struct unwind_slot lost = { .base = UNWIND_LOST };
	Dwarf_Op room[3], *ops;
	struct cfi_term term;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &ops, &count) != 0)
		return lost;
	if (!count) {
		if (ops && number == DWARF_RETURN_ADDRESS)
			rule->flags |= RULE_OUTERMOST;
		return (struct unwind_slot){ .base = UNWIND_SAME };
	}
	if (number == DWARF_RETURN_ADDRESS && ops->atom == DW_OP_regx &&
	    use_frame_register(rule, ops->number))
		rule->flags |= RULE_RETURN_IN_FRAME_REGISTER;
	if (!evaluate(ops, count, pc, &term) || term.loaded ||
	    (term.base != BASE_CFA && !use_frame_register(rule, term.base)))
		return lost;
	return (struct unwind_slot){
		.base = term.base == BASE_CFA ? UNWIND_FROM_CFA : UNWIND_FROM_FRAME,
		.before_align = (int16_t)term.before_align,
		.align_log2 = term.align_log2,
		.offset = (int32_t)term.offset,
	};
}

/* Whether the CFA is an expression, which may test the pc, as the PLT's does. */
static bool depends_on_pc(Dwarf_Frame *frame)
{
	Dwarf_Op *ops;
	size_t count;

	return dwarf_frame_cfa(frame, &ops, &count) != 0 || count > 1;
}

/* After DW_CFA_restore_state, libdw gives the start of the remembered row, but the right end. */
static uint64_t true_start(Dwarf_CFI *table, uint64_t start, uint64_t address)
{
	for (int i = 0; i < MAX_ROWS_RETRACED; i++) {
		scoped(memory) Dwarf_Frame *frame = NULL;
		uint64_t end;

		if (dwarf_cfi_addrframe(table, start, &frame) != 0 ||
		    dwarf_frame_info(frame, NULL, &end, NULL) < 0)
			break;
		if (end > address)
			return start;
		start = end;
	}
	return address;
}

static void free_cfi(void *cfi)
{
	dwarf_cfi_end(((struct cfi *)cfi)->table);
	free(cfi);
}

/* NULL if the image has none. */
static Dwarf_CFI *table_of(struct image *image)
{
	struct cfi *cfi = image->cfi.data;

	image->cfi.idle_rounds = 0;
	if (!cfi) {
		cfi = image->cfi.data = xcalloc(1, sizeof(*cfi));
		image->cfi.release = free_cfi;
		if (!image->has_oversized_frames)
			cfi->table = dwarf_getcfi_elf(image->elf);
	}
	return cfi->table;
}

bool cfi_find_rule(struct image *image, uint64_t address, struct unwind_rule *rule,
		   struct address_range *holds)
{
	struct address_range row;
	scoped(memory) Dwarf_Frame *frame = NULL;
	Dwarf_CFI *table = table_of(image);
	bool is_signal;

	if (!table || dwarf_cfi_addrframe(table, address, &frame) != 0 ||
	    dwarf_frame_info(frame, &row.start, &row.end, &is_signal) != DWARF_RETURN_ADDRESS)
		return false;
	*rule = (struct unwind_rule){ .flags = is_signal ? RULE_SIGNAL : 0 };
	rule->return_address = read_slot(frame, DWARF_RETURN_ADDRESS, address, rule);
	for (int i = 0; i < UNWIND_SAVED_REGISTERS; i++)
		rule->saved[i] = read_slot(frame, (int)unwind_saved_register(i), address, rule);
	if (holds && (depends_on_pc(frame) || address - row.start >= row.end - row.start))
		*holds = (struct address_range){ address, address + 1 };
	else if (holds)
		*holds = (struct address_range){ true_start(table, row.start, address), row.end };
	if (rule->flags & RULE_OUTERMOST)
		return true;
	return read_cfa(frame, address, rule) && (rule->return_address.base >= UNWIND_FROM_CFA ||
						  rule->flags & RULE_RETURN_IN_FRAME_REGISTER);
}

/* .eh_frame_hdr in the one encoding that linkers write. Rows of (start, FDE) follow, sorted. */
struct frame_index_header {
	uint8_t version;
	uint8_t pointer_encoding;
	uint8_t count_encoding;
	uint8_t row_encoding;
	int32_t frames;
	uint32_t count;
};

struct address_range cfi_function_range(const struct image *image, uint64_t address)
{
	const GElf_Phdr *index = &image->frame_index;
	struct frame_index_header header = {};
	struct address_range unknown = { address, address }, range = unknown;
	int32_t row[2];

	if (!index->p_filesz || !image_read(image, index->p_offset, &header, sizeof(header)) ||
	    header.count_encoding != DW_EH_PE_udata4 ||
	    header.row_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return unknown;
	for (uint64_t low = 0, high = header.count; low < high;) {
		uint64_t middle = (low + high) / 2;

		if (!image_read(image, index->p_offset + sizeof(header) + middle * sizeof(row), row,
				sizeof(row)))
			return unknown;
		if (index->p_vaddr + row[0] <= address) {
			range.start = index->p_vaddr + row[0];
			low = middle + 1;
		} else {
			range.end = index->p_vaddr + row[0];
			high = middle;
		}
	}
	return range;
}
