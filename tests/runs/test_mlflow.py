"""MLflow's own environment variables act as its documentation says. All stores are local."""

import pytest

from birt_engine import InputError
from tests.runs.test_trackers import follow, local_and_quiet  # noqa: F401
from tests.studies.recorded import recorded_run


def client_of(uri, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    return MlflowClient(uri)


def test_an_experiment_is_chosen_by_its_id_in_a_sqlite_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = client_of("sqlite:///mlflow.db", monkeypatch)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", id := client.create_experiment("mine"))
    follow(recorded_run(60), "mlflow")
    assert [run.data.metrics["last_accuracy"] for run in client.search_runs([id])] == [60]
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "another")
    with pytest.raises(InputError, match="is that of mine"):
        follow(recorded_run(60), "mlflow")


def test_a_deleted_experiment_is_named_and_gets_the_run_once_it_is_restored(tmp_path, monkeypatch):
    client, run = client_of((tmp_path / "mlruns").as_uri(), monkeypatch), recorded_run(60)
    client.delete_experiment(id := client.create_experiment("birt-tui"))
    with pytest.raises(InputError, match=f"was deleted.*restore --experiment-id {id}"):
        follow(run, "mlflow")
    client.restore_experiment(id)
    follow(run, "mlflow")
    assert len(client.search_runs([id])) == 1
