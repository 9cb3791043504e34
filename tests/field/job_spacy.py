"""Tags Python's own help texts with spaCy."""

from pydoc_data.topics import topics

import faults
import spacy

spacy.util.fix_random_seed(0)
pipeline = spacy.blank("en")
tagger = pipeline.add_pipe("tagger")
for label in "NOUN", "VERB":
    tagger.add_label(label)
pipeline.initialize()
text = " ".join(topics.values())
nouns = 0
for step in range(faults.steps(30)):
    faults.plant()
    nouns += sum(word.tag_ == "NOUN" for word in pipeline(text[step * 5000 :][:12000]))
print("result", nouns)
