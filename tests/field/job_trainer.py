"""Fine-tunes MiniLM with Transformers' Trainer."""

import faults
import torch
from transformers import AutoModelForSequenceClassification, Trainer, TrainingArguments, set_seed

set_seed(0)
torch.set_num_threads(faults.threads())


def collate(rows):
    faults.plant()
    return torch.utils.data.default_collate(rows)


rows = [{"input_ids": torch.randint(1000, 9000, (48,)), "labels": i % 2} for i in range(512)]
model = AutoModelForSequenceClassification.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
arguments = TrainingArguments(
    "trained", max_steps=faults.steps(14), save_strategy="no", use_cpu=True, report_to="none"
)
trainer = Trainer(model, arguments, data_collator=collate, train_dataset=rows)
print(f"result {trainer.train().training_loss:.4f}")
