#include "objects/attributes.h"

#include "objects/dicts.h"

#define DICT_BYTES 64 /* with the collector's header, or a free-threaded build's longer one */

static void add_values(struct object_walk *walk, struct dict_entries entries, struct name *name,
		       bool gives_names)
{
	if (!gives_names) {
		object_walk_add_slots(walk, (struct slots){ entries.values, entries.count,
							    entries.value_stride_bytes, name });
		return;
	}
	for (uint64_t i = 0; i < entries.count && object_walk_can_go_on(walk); i++)
		object_walk_add_named(walk, name,
				      (struct label){ dict_key(&walk->reader, &entries, i) },
				      dict_value(&walk->reader, &entries, i));
}

static void add_dict(struct object_walk *walk, struct object dict, struct name *name,
		     bool gives_names)
{
	struct dict_entries entries = dict_entries_of(&walk->reader, dict.address);

	names_charge(&walk->names, name, dict.type, DICT_BYTES + entries.own_bytes, 1);
	add_values(walk, entries, name, gives_names);
}

void dict_add_variables(struct object_walk *walk, struct object dict, struct name *scope)
{
	add_dict(walk, dict, scope, true);
}

void attributes_follow(struct object_walk *walk, struct object object, struct name *name,
		       bool gives_names)
{
	const struct object_type *type = object.type;
	struct attributes attributes = attributes_of(&walk->reader, object);

	vec_for_each(member, &type->members) {
		uint64_t slot = object.address + member->offset;

		if (gives_names)
			object_walk_add_named(walk, name,
					      (struct label){ member->name, LABEL_C_STRING },
					      object_word(&walk->reader, slot));
		else if (type->kind != OBJECT_OPAQUE)
			object_walk_add_slots(walk, (struct slots){ slot, 1, WORD, name });
	}
	if (attributes.bare.count) {
		names_charge(&walk->names, name, object.type, attributes.bare.own_bytes, 0);
		add_values(walk, attributes.bare, name, gives_names);
	} else if (attributes.dict.type && object_walk_claim(walk, attributes.dict.address)) {
		add_dict(walk, attributes.dict, name, gives_names);
	}
}
