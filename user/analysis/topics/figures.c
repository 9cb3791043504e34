/* Every single figure of the other topics, as one table. */
#include "analysis/topics/describe.h"

static void put_figure(struct field *row, const struct field *figure)
{
	put_owned(row, "name", field_path(figure));
	put_number(row, "value", figure->unit, figure->number)->status = figure->status;
	put_text(row, "unit", unit_name(figure->unit));
	put_text(row, "headline", figure->headline);
	demote_if(row, FOR_PEOPLE, !figure->headline);
}

/* NOLINTNEXTLINE(misc-no-recursion): groups nest only as the topics put them */
static void gather(struct field *figures, const struct field *group)
{
	field_for_each(member, group) {
		if (member->is_null || member->skips_json)
			continue;
		if (unit_is_figure(member->unit))
			put_figure(put_row(figures), member);
		else if (member->unit == UNIT_GROUP && member->audience < FOR_PROGRAMS)
			gather(figures, member);
	}
}

static void describe(struct field *root, const struct profile *profile)
{
	gather(for_views(put_list(root, "figures")), root);
}

const struct topic figures_topic = {
	"Figures",
	VIEWS({ "figures", "Single figures", "figures.*", 0,
		COLUMNS({ "name", "Figure" }, { "value", "Value" }, { "unit", "Unit", DETAIL },
			{ STATUS_COLUMN }, { "headline", "Headline", DETAIL }),
		.is_whole = true }),
	{ "figures", "Single figures, of the whole recordings", UNIT_REAL,
	  MEASURES({ "figures.*", "{name}", "value" }), .is_of_figures = true, .is_minor = true,
	  .rise = RISE_IS_NEITHER },
	describe,
};
