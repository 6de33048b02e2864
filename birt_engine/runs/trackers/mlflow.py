"""MLflow: a local store, unless MLFLOW_TRACKING_URI names another."""

import os
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from birt_engine.common.errors import InputError
from birt_engine.config.presets.fields import settings_of
from birt_engine.config.presets.toml_text import format_value
from birt_engine.runs.summary import RunRecord, RunSummary
from birt_engine.runs.trackers.base import DEFAULT_PROJECT, Tracker, final_figures
from birt_engine.runs.trackers.points import Point

_STATUSES = {"finished": "FINISHED", "failed": "FAILED", "diverged": "FAILED"}


class MlflowTracker(Tracker):
    destination = ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID")

    def __init__(self, run: RunRecord, folder: Path, id: str | None) -> None:
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # read when mlflow is imported
        os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")
        from mlflow import MlflowClient

        uri = os.environ.get("MLFLOW_TRACKING_URI") or (folder / "mlruns").as_uri()
        with FileLock(folder / "setup.lock"):  # or a sweep's runs would each make the experiment
            self._client = MlflowClient(uri)
            self.id = id or self._create(run)
        self._client.update_run(self.id, status="RUNNING")

    def _create(self, run: RunRecord) -> str:
        from mlflow.entities import Param

        client, experiment = self._client, self._experiment_id()
        tags = {"run": run.id, "sweep": run.sweep, "sweep_variant": run.sweep_variant}
        tags = {f"birt.{key}": value for key, value in tags.items() if value}
        id: str = client.create_run(experiment, tags=tags, run_name=run.name).info.run_id
        settings = settings_of(run.preset).items()
        client.log_batch(id, params=[Param(key, format_value(value)) for key, value in settings])
        return id

    def _experiment_id(self) -> str:
        name, id = os.environ.get("MLFLOW_EXPERIMENT_NAME"), os.environ.get("MLFLOW_EXPERIMENT_ID")
        if id:
            found = self._client.get_experiment(id)
        elif not (found := self._client.get_experiment_by_name(name or DEFAULT_PROJECT)):
            return str(self._client.create_experiment(name or DEFAULT_PROJECT))
        if name and name != found.name:
            message = f"MLFLOW_EXPERIMENT_ID is that of {found.name}. Unset one of the two."
            raise InputError(f"MLFLOW_EXPERIMENT_NAME is {name}", message)
        if found.lifecycle_stage == "deleted":
            restore = f"mlflow experiments restore --experiment-id {found.experiment_id}"
            message = f"Restore it with `{restore}`, or name another in MLFLOW_EXPERIMENT_NAME."
            raise InputError(f"The experiment {found.name} was deleted", message)
        return str(found.experiment_id)

    def log(self, points: Sequence[Point], sent: int) -> None:
        from mlflow.entities import Metric

        metrics = [
            Metric(tag, value, round(1000 * point.time), point.step)
            for point in points
            for tag, value in zip(point.tags, point.values, strict=True)
        ]
        self._client.log_batch(self.id, metrics)

    def close(self, summary: RunSummary) -> None:
        for name, value in final_figures(summary).items():
            self._client.log_metric(self.id, name, value)
        self._client.set_terminated(self.id, _STATUSES.get(summary.status, "KILLED"))
