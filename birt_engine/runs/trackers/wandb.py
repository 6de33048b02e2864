"""Weights & Biases: offline, unless WANDB_MODE says otherwise."""

import os
from collections.abc import Sequence
from pathlib import Path

from birt_engine.runs.summary import RunRecord, RunSummary
from birt_engine.runs.trackers.base import DEFAULT_PROJECT, Tracker, final_figures
from birt_engine.runs.trackers.points import Point


class WandbTracker(Tracker):
    destination = ("WANDB_MODE", "WANDB_BASE_URL", "WANDB_ENTITY", "WANDB_PROJECT")

    def __init__(self, run: RunRecord, folder: Path, id: str | None) -> None:
        os.environ["WANDB_ERROR_REPORTING"] = "false"  # read when wandb is imported
        os.environ["WANDB_MODE"] = os.environ.get("WANDB_MODE") or "offline"
        import wandb

        self.id = id or run.id
        self._run = wandb.init(
            dir=folder,
            project=os.environ.get("WANDB_PROJECT") or DEFAULT_PROJECT,
            id=self.id,
            resume="allow",
            name=run.name,
            group=run.sweep,
            config=run.preset.model_dump(),
            # Nothing about the machine is collected, and no cloud's metadata service is asked.
            settings=wandb.Settings(
                console="off",
                silent=True,
                disable_git=True,
                save_code=False,
                x_disable_machine_info=True,
                x_disable_meta=True,
                x_disable_stats=True,
                x_save_requirements=False,
            ),
        )
        # W&B's own step takes one row each, and an evaluation shares its step with a loss.
        self._run.define_metric("*", step_metric="step")

    def log(self, points: Sequence[Point], sent: int) -> None:
        for row, point in enumerate(points, sent):
            values = dict(zip(point.tags, point.values, strict=True))
            self._run.log(values | {"step": point.step}, step=row, commit=True)

    def close(self, summary: RunSummary) -> None:
        self._run.summary.update({**final_figures(summary), "status": summary.status})
        self._run.finish(exit_code=int(summary.status in ("failed", "diverged")))
