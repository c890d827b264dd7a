from orchestrator.remote.head import point_to_files
from orchestrator.tracking.client import connect


def test_runs_that_the_released_server_kept_can_be_read_and_added_to_without_it(tmp_path):
    database = tmp_path / "mlflow.db"
    client = connect(f"sqlite:///{database}", create=True)
    experiment = client.create_experiment("demo", "mlflow-artifacts:/1")
    earlier = client.create_run(experiment).info.run_id
    (folder := tmp_path / "artifacts" / "1" / earlier / "artifacts").mkdir(parents=True)
    (folder / "scores.csv").write_text("method,value\n")

    for _ in range(2):  # Every `ray up` does it.
        point_to_files(database)
    later = client.create_run(experiment).info.run_id
    client.log_artifact(later, folder / "scores.csv")
    for run in (earlier, later):
        assert [file.path for file in client.list_artifacts(run)] == ["scores.csv"]
    assert len([*tmp_path.glob("artifacts/1/*/artifacts/scores.csv")]) == 2
