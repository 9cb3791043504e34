#include "stacks/elf/symbols.h"

#include "stacks/elf/demangle.h"

#define NAME_MAX_BYTES 8192
#define WINDOW_BYTES (256 << 10)
#define BATCH_SYMBOLS 4096
#define MAX_UNHASHED_EXPORTS 65536
#define MAX_BUCKET_EXPORTS 4096
/* A label inside a function may hide it, so look back this far for one that holds an address. */
#define MAX_NESTED 8
#define MAX_NAME_COPIES 64
#define SIZE_BITS 26
#define MAX_SIZE_BYTES ((1 << SIZE_BITS) - 1)

struct symbol_entry {
	uint64_t address;
	uint32_t name;
	uint32_t size_bytes : SIZE_BITS;
	uint32_t rank : 2; /* among aliases, the highest gives the name */
	uint32_t is_import : 1;
	uint32_t is_resolver : 1;
};

typedef vec(struct symbol_entry) entry_vec;

struct symbol_index {
	const struct symbol_table *table;
	entry_vec entries; /* by address */
};

static void add_entry(entry_vec *entries, const Elf64_Sym *symbol, bool with_variables)
{
	int type = ELF64_ST_TYPE(symbol->st_info), binding = ELF64_ST_BIND(symbol->st_info);
	unsigned int rank = 0;

	if (symbol->st_size)
		rank = binding == STB_LOCAL ? 1 : 2;
	if (type != STT_FUNC && type != STT_GNU_IFUNC && (type != STT_OBJECT || !with_variables))
		return;
	vec_push(entries, {
				  .address = symbol->st_value,
				  .name = symbol->st_name,
				  .size_bytes = MIN(symbol->st_size, MAX_SIZE_BYTES),
				  .rank = rank,
				  .is_import = symbol->st_shndx == SHN_UNDEF,
				  .is_resolver = type == STT_GNU_IFUNC,
			  });
}

static entry_vec read_entries(const struct image *image, const struct symbol_table *table,
			      bool with_variables)
{
	scoped(memory) Elf64_Sym *batch = xmalloc(BATCH_SYMBOLS * sizeof(*batch));
	entry_vec entries = {};

	for (uint64_t done = 0; done < table->size_bytes;) {
		ssize_t got = pread(image->fd, batch,
				    MIN(table->size_bytes - done, BATCH_SYMBOLS * sizeof(*batch)),
				    (off_t)(table->offset + done));

		if (got <= 0)
			break;
		for (size_t i = 0; i < got / sizeof(*batch); i++)
			add_entry(&entries, &batch[i], with_variables);
		done += got;
	}
	return entries;
}

/* Fills buffer from the string table, and ends it with a NUL. Returns the bytes read. */
static size_t read_names(const struct image *image, const struct symbol_table *table, uint64_t from,
			 char *buffer, size_t size_bytes)
{
	ssize_t got = 0;

	if (from < table->names_bytes)
		got = pread(image->fd, buffer, MIN(size_bytes - 1, table->names_bytes - from),
			    (off_t)(table->names_offset + from));
	got = MAX(got, 0);
	buffer[got] = '\0';
	return got;
}

static int compare_names(const void *a, const void *b)
{
	return COMPARE(((const struct symbol_entry *)a)->name,
		       ((const struct symbol_entry *)b)->name);
}

struct symbol_reader {
	struct symbol symbol;
	const struct image *image;
	const struct symbol_table *table;
	entry_vec entries;
	size_t next;
	uint64_t address, distance_bytes; /* as in symbols_open() */
	uint64_t start, end;		  /* the part of the string table that the window holds */
	char window[];
};

static struct symbol *open_reader(const struct image *image, const struct symbol_table *table,
				  bool with_variables, uint64_t address, uint64_t distance_bytes)
{
	struct symbol_reader *reader = xmalloc(sizeof(*reader) + WINDOW_BYTES);

	*reader = (struct symbol_reader){ {},
					  image,
					  table,
					  read_entries(image, table, with_variables),
					  .address = address,
					  .distance_bytes = distance_bytes };
	if (!distance_bytes)
		vec_sort(&reader->entries, compare_names);
	return &reader->symbol;
}

struct symbol *symbols_open(const struct image *image, const struct symbol_table *table,
			    uint64_t address, uint64_t distance_bytes)
{
	return open_reader(image, table, false, address, distance_bytes);
}

struct symbol *symbols_open_with_variables(const struct image *image)
{
	return open_reader(image, &image->all, true, 0, 0);
}

/* All names are read in the file's order, a window at a time. The near ones are read one by one. */
bool symbols_next(struct symbol *symbol)
{
	struct symbol_reader *reader = (void *)symbol;
	uint64_t distance = reader->distance_bytes;

	while (reader->next < reader->entries.count) {
		const struct symbol_entry *entry = &reader->entries.items[reader->next++];

		if (distance && entry->address + distance - reader->address > 2 * distance)
			continue;
		if (distance || (entry->name + (uint64_t)NAME_MAX_BYTES > reader->end &&
				 reader->end < reader->table->names_bytes)) {
			reader->start = entry->name;
			reader->end =
				entry->name + read_names(reader->image, reader->table, entry->name,
							 reader->window,
							 distance ? NAME_MAX_BYTES : WINDOW_BYTES);
		}
		if (entry->name >= reader->end)
			continue;
		*symbol = (struct symbol){ reader->window + (entry->name - reader->start),
					   entry->address, entry->size_bytes, entry->is_import,
					   entry->is_resolver };
		return true;
	}
	return false;
}

void symbols_cleanup(struct symbol **symbol)
{
	vec_free(&((struct symbol_reader *)*symbol)->entries);
	free(*symbol);
}

struct export_hash {
	uint32_t bucket_count;
	uint32_t first_symbol;
	uint32_t filter_words;
	uint32_t filter_shift;
};

static bool is_export(const struct image *image, uint32_t index, struct symbol *symbol)
{
	char name[NAME_MAX_BYTES];
	Elf64_Sym entry;

	if (!image_read(image, image->exported.offset + index * sizeof(entry), &entry,
			sizeof(entry)) ||
	    entry.st_shndx == SHN_UNDEF)
		return false;
	read_names(image, &image->exported, entry.st_name, name,
		   MIN(strlen(symbol->name) + 2, sizeof(name)));
	symbol->address = entry.st_value;
	symbol->size_bytes = entry.st_size;
	symbol->is_resolver = ELF64_ST_TYPE(entry.st_info) == STT_GNU_IFUNC;
	return strcmp(name, symbol->name) == 0;
}

/*
 * In .gnu.hash, a bucket gives its first symbol. Each symbol has a word with its hash, whose low
 * bit ends the bucket.
 */
bool symbols_find_export(const struct image *image, const char *name, struct symbol *symbol)
{
	uint32_t hash = elf_gnu_hash(name), index = 0, word = 0;
	uint64_t count = image->exported.size_bytes / sizeof(Elf64_Sym), buckets;
	struct export_hash header = {};

	*symbol = (struct symbol){ .name = name };
	if (!image->export_hash_offset) {
		while (index < MIN(count, MAX_UNHASHED_EXPORTS) && !is_export(image, index, symbol))
			index++;
		return index < MIN(count, MAX_UNHASHED_EXPORTS);
	}
	if (!image_read(image, image->export_hash_offset, &header, sizeof(header)) ||
	    !header.bucket_count)
		return false;
	buckets =
		image->export_hash_offset + sizeof(header) + header.filter_words * sizeof(uint64_t);
	image_read(image, buckets + hash % header.bucket_count * sizeof(index), &index,
		   sizeof(index));
	for (int i = 0; index && index < count && !(word & 1) && i < MAX_BUCKET_EXPORTS;
	     i++, index++) {
		image_read(image,
			   buckets + ((uint64_t)header.bucket_count + index - header.first_symbol) *
					     sizeof(word),
			   &word, sizeof(word));
		if ((word | 1) == (hash | 1) && is_export(image, index, symbol))
			return true;
	}
	return false;
}

/* Where the string table has the name. It may be the end of a longer one, or be there twice. */
static id_vec find_name(const struct image *image, const struct symbol_table *table,
			const char *name)
{
	scoped(memory) char *window = xmalloc(WINDOW_BYTES);
	size_t name_bytes = strlen(name) + 1, got;
	id_vec places = {};

	for (uint64_t from = 0;
	     (got = read_names(image, table, from, window, WINDOW_BYTES)) >= name_bytes;
	     from += got - name_bytes + 1) {
		for (const char *at = window;
		     places.count < MAX_NAME_COPIES &&
		     (at = memmem(at, window + got - at, name, name_bytes));
		     at++)
			vec_push(&places, from + (at - window));
	}
	return places;
}

bool symbols_find_local(const struct image *image, const char *name, struct symbol *symbol)
{
	scoped(vec) id_vec places = find_name(image, &image->all, name);
	scoped(vec) entry_vec entries = {};

	*symbol = (struct symbol){ .name = name };
	if (places.count)
		entries = read_entries(image, &image->all, true);
	vec_for_each(entry, &entries) {
		vec_for_each(place, &places) {
			if (entry->name == *place && !entry->is_import)
				*symbol =
					(struct symbol){ name, entry->address, entry->size_bytes };
		}
	}
	return symbol->address;
}

static int compare_addresses(const void *left, const void *right)
{
	const struct symbol_entry *a = left, *b = right;

	return COMPARE(a->address, b->address) ?: COMPARE((int)a->rank, (int)b->rank);
}

static void free_index(void *index)
{
	vec_free(&((struct symbol_index *)index)->entries);
	free(index);
}

static const struct symbol_index *index_of(struct image *image)
{
	struct symbol_index *index = image->symbols.data;

	if (index)
		return index;
	index = xcalloc(1, sizeof(*index));
	index->table = image->all.size_bytes ? &image->all : &image->exported;
	index->entries = read_entries(image, index->table, false);
	vec_sort(&index->entries, compare_addresses);
	image->symbols = (struct image_cache){ index, free_index };
	return index;
}

static const struct symbol_entry *find_entry(const struct symbol_index *index, uint64_t address)
{
	size_t low = vec_count_until(&index->entries, address, address);

	for (size_t back = 1; back <= MIN(low, MAX_NESTED); back++) {
		const struct symbol_entry *entry = &index->entries.items[low - back];

		if (!entry->is_import && address - entry->address < entry->size_bytes)
			return entry;
	}
	return NULL;
}

/* Of aliases, people know `malloc` rather than `__libc_malloc`, and `free` rather than `cfree`. */
static bool is_plainer(const char *name, const char *other)
{
	return (COMPARE(strspn(name, "_"), strspn(other, "_"))
			?: COMPARE(strlen(name), strlen(other))) < 0;
}

static char *name_in(struct image *image, uint64_t address)
{
	char best[NAME_MAX_BYTES] = "", name[NAME_MAX_BYTES];
	const struct symbol_index *index = index_of(image);
	const struct symbol_entry *found = find_entry(index, address);

	for (long back = 0; found && back < MAX_NESTED && back <= found - index->entries.items;
	     back++) {
		const struct symbol_entry *alias = found - back;

		if (alias->address != found->address || alias->rank != found->rank)
			break;
		read_names(image, index->table, alias->name, name, sizeof(name));
		if (!*best || is_plainer(name, best))
			memcpy(best, name, strlen(name) + 1);
	}
	return *best ? demangle(best) : NULL;
}

char *symbols_name_at(struct image *image, uint64_t address)
{
	char *name = image->debug ? name_in(image->debug, address) : NULL;

	return name ?: name_in(image, address);
}
