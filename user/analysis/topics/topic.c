#include "analysis/topics/topic.h"

#define TOPIC(name) extern const struct topic name##_topic;
#include "analysis/topics/list.def"
#undef TOPIC

const struct topic *const topics[TOPICS] = {
#define TOPIC(name) &name##_topic,
#include "analysis/topics/list.def"
#undef TOPIC
};

void topic_states_init(struct topic_states *states)
{
	for (int i = 0; i < TOPICS; i++) {
		states->of[i] = xcalloc(1, topics[i]->state_bytes);
		if (topics[i]->add)
			states->listeners[states->listener_count++] = i;
	}
}

void topic_states_add(struct topic_states *states, const struct record *record)
{
	for (size_t i = 0; i < states->listener_count; i++)
		topics[states->listeners[i]]->add(states->of[states->listeners[i]], record);
}

void topic_states_cleanup(struct topic_states *states)
{
	for (int i = 0; i < TOPICS; i++) {
		if (states->of[i] && topics[i]->cleanup)
			topics[i]->cleanup(states->of[i]);
		free(states->of[i]);
	}
	*states = (struct topic_states){};
}
