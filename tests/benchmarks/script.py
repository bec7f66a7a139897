"""The whole job as a hand-assembled script: Hydra, vectorised NumPy, `log_batch`, Matplotlib.

It logs as few points as we do, draws one figure a run, and makes no comparison or report.
"""

import os
from dataclasses import dataclass

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import hydra
import mlflow
import numpy as np
import pandas as pd
from hydra.core.config_store import ConfigStore
from matplotlib.figure import Figure
from mlflow.entities import Metric


@dataclass
class Config:
    epsilon: float = 0.1
    replicates: int = 2000
    steps: int = 1000
    seed: int = 0


ConfigStore.instance().store("config", Config)


def simulate_replicates(config):
    size, epsilon, rng = config.replicates, config.epsilon, np.random.default_rng(config.seed)
    means, rows = rng.standard_normal((size, 10)), np.arange(size)
    values, counts, regret = np.zeros((size, 10)), np.zeros((size, 10)), np.zeros(size)
    best, curves = means.max(axis=1), np.empty((config.steps, 4))
    for step in range(config.steps):
        action = np.where(rng.random(size) < epsilon, rng.integers(10, size=size), values.argmax(1))
        where = rows * 10 + action
        mean = means.flat[where]
        reward = mean + rng.standard_normal(size)
        counts.flat[where] += 1
        values.flat[where] += (reward - values.flat[where]) / counts.flat[where]
        regret += best - mean
        curves[step] = reward.mean(), (mean == best).mean(), regret.mean(), reward.std()
    return pd.DataFrame(curves, columns=["reward", "optimal_action", "regret", "reward_std"])


@hydra.main(None, "config")
def main(config):
    curves = simulate_replicates(config)
    smooth = curves.iloc[:, :3].rolling(100, min_periods=1).mean()
    figure = Figure((12, 3), layout="tight")
    for axes, name in zip(figure.subplots(1, 3), smooth, strict=True):
        axes.plot(smooth[name])
        axes.set(xlabel="Steps", ylabel=name)
    points = np.linspace(0, len(smooth) - 1, 320).astype(int).tolist()
    metrics = [Metric(n, v, 0, s) for n in smooth for s, v in smooth[n][points].items()]
    with mlflow.start_run() as run:
        mlflow.log_params(dict(config))
        mlflow.MlflowClient().log_batch(run.info.run_id, metrics)
        mlflow.log_figure(figure, "curves.png")
        curves.to_parquet("curves.parquet")
        mlflow.log_artifact("curves.parquet")


if __name__ == "__main__":
    main()
