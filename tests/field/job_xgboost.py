"""Boosts trees with XGBoost."""

import faults
import numpy as np
import xgboost


class EachRound(xgboost.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        faults.plant()


rows = np.random.default_rng(0).random((100000, 40), "f")
data = xgboost.DMatrix(rows, np.sin(9 * rows[:, :8]).sum(1))
model = xgboost.train(
    {"nthread": faults.threads()}, data, faults.steps(400), callbacks=[EachRound()]
)
print(f"result {model.predict(data).mean():.4f}")
