"""No command, whether it ends or is killed, costs the user an input or an earlier run."""

import os
import shutil
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import dermprobe
from dermprobe.baselines.commands.cli import main
from dermprobe.baselines.runs.folder import publish

RUN = {"encoders": "none", "metadata": "age", "heads": "logistic", "folds": 2, "resamples": 100, "workers": 1}


class Killed(BaseException):
    pass


@contextmanager
def killed_after(steps):
    """As under SIGKILL, nothing is renamed or removed from then on, not even by code that cleans up."""
    taken = count()

    def mortal(change):
        def step(*arguments, **options):
            if next(taken) >= steps:
                raise Killed
            return change(*arguments, **options)

        return step

    def unless_scratch(change):
        # Writing aside takes most of the steps, and changes nothing that the user sees.
        return lambda *paths, **options: (
            change if ".unfinished-" in str(paths[-1]) or options.get("dir_fd") else mortal(change)
        )(*paths, **options)

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in ("rename", "replace", "unlink"):
            patch.setattr(os, name, unless_scratch(getattr(os, name)))
        yield


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def holds(folder, files):
    return all((folder / name).is_file() and (folder / name).read_bytes() == files[name] for name in files)


def visible(pattern):
    return [path for path in Path().rglob(pattern) if not any(part.startswith(".") for part in path.parts)]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two clinics' tables of one name, a user's other files, and the files of a real run on each table."""
    root, runs = tmp_path_factory.mktemp("study"), {}
    for seed, name in enumerate("ab"):
        (root / name).mkdir()
        labels = np.arange(20) % 2
        table = pd.DataFrame({"image": [f"{n}.jpg" for n in range(20)], "label": np.array(["no", "yes"])[labels]})
        table = table.assign(age=np.random.default_rng(seed).normal(labels))
        table.to_csv(root / name / "table.csv", index=False)
        out = tmp_path_factory.mktemp("run") / name
        dermprobe.run(root / name / "table.csv", out=out, cache=out.with_name("cache"), **RUN)
        runs[name] = {file: content for file, content in contents(out).items() if file[0] != "."}
    (root / "predictions").mkdir()
    table[["image"]].assign(score=np.linspace(0, 1, 20)).to_csv(root / "predictions" / "theirs.csv", index=False)
    np.savez(root / "own.npz", image=table["image"].to_numpy(str), vectors=np.eye(20))
    (root / "study.toml").write_text("folds = 2")
    (root / "truth.csv").write_text("lesion_id,no,yes\n0,1.0,0.0\n1,0.0,1.0\n")
    (root / "list.unlike-training.csv").write_text("my,notes\n")
    return root, runs


@pytest.fixture
def runs(study, monkeypatch):
    """The commands are whole but for fitting and drawing, which would allow only a few of them."""
    root, runs = study
    shutil.copytree(root, ".", dirs_exist_ok=True)

    def compute(*_, data, **__):
        return runs[Path(data if isinstance(data, str) else data[0]).parts[0]]

    monkeypatch.setattr("dermprobe.baselines.commands.run._compute", compute)
    monkeypatch.setattr("dermprobe.baselines.runs.files.draw_figures", lambda *_: {})
    monkeypatch.setattr("dermprobe.baselines.runs.files.report_page", lambda *_: "")
    return runs


def run(name, out=None):
    return dermprobe.run(f"{name}/table.csv", out=out, **RUN)


def evaluate(file, out):
    return dermprobe.evaluate("a/table.csv", file, out=out, folds=2, resamples=100)


def test_a_different_run_is_kept_once_and_the_message_says_where(runs, capsys):
    first = dermprobe.predict(run("a").folder, "a/table.csv")
    run("a")
    assert not Path("reports/table/earlier").exists()
    for name in "bab":
        run(name)
        assert holds(Path("reports/table"), runs[name])
    assert f"kept in {Path('reports/table/earlier/1')}" in capsys.readouterr().err
    assert sorted(os.listdir("reports/table/earlier")) == ["1", "2"]
    pd.testing.assert_frame_equal(dermprobe.predict("reports/table/earlier/1", "a/table.csv"), first)


def test_an_evaluation_keeps_the_run_in_its_folder_and_can_be_repeated(runs):
    run("a", "out")
    for _ in range(2):
        evaluate("predictions/theirs.csv", "out")
    assert os.listdir("out/earlier") == ["1"] and holds(Path("out/earlier/1"), runs["a"])


def test_a_run_that_was_copied_without_its_hidden_files_is_not_written_over(runs):
    shutil.copytree(run("a").folder, "copy", ignore=shutil.ignore_patterns(".*"))
    with pytest.raises(dermprobe.InputError, match="could not be kept whole"):
        run("b", "copy")


@pytest.mark.parametrize(
    "command",
    [
        "predict out a --out a/table.csv",
        "predict out a/table.csv --out b/table.csv",
        "predict out a/table.csv --out truth.csv --challenge",
        "predict out a/table.csv --out study.toml --config study.toml",
        "predict out a/table.csv --out list.csv",
        "predict out a/table.csv --out out/decisions.csv --challenge",
        "predict out a/table.csv --out out/model/model.json",
        "embed a --encoders own.npz --export a/table.csv",
        "embed a --encoders own.npz --export own.npz",
        "embed a --encoders exported.npz --export exported.npz",
        "embed a --encoders own.npz --export out/model/final.safetensors",
        "evaluate a/table.csv predictions/theirs.csv --out . --folds 2 --resamples 100",
        "evaluate a/table.csv out/predictions/final.csv --out out",
        "run a/table.csv --encoders none --metadata age --predictions out/predictions/final.csv --out out",
    ],
)
def test_writing_over_an_input_or_a_runs_file_is_refused(runs, command, capsys):
    run("a", "out")
    dermprobe.embed("a", encoders="own.npz", export="exported.npz")
    before = contents(".")
    assert main(command.split()) == 2 and holds(Path(), before)
    assert capsys.readouterr().err.endswith(("Name a new file to write to.\n", "Choose another --out.\n"))


@pytest.mark.parametrize("challenge", [False, True])
def test_the_same_output_is_written_again_and_a_different_one_is_kept(runs, challenge):
    Path("new.csv").touch()  # As a program's temporary file is.
    for name in "aab":
        before = Path("new.csv").read_bytes()
        dermprobe.predict(run(name, name * 2).folder, "a/table.csv", out="new.csv", challenge=challenge)
        dermprobe.embed("a", encoders="own.npz", export="exported.npz")
    assert visible("*.kept-*") == [Path("new.kept-1.csv")]
    assert Path("new.kept-1.csv").read_bytes() == before != Path("new.csv").read_bytes()


def test_a_kill_at_each_step_and_another_as_it_is_repaired_leave_a_whole_run():
    names = ("run.json", "comparisons.csv", "metrics.csv", "model/part")
    old, new, last = (dict.fromkeys((*names, f"only-{mark}"), mark.encode()) for mark in "123")
    for first in range(14):
        for second in (1, 5, 13):
            folder = Path(f"{first}-{second}")
            publish(old, folder)
            finished = [old]
            for files, steps in ((new, first), (last, second), (last, 99)):
                with killed_after(steps):
                    publish(files, folder)
                found = dermprobe.Result(folder).folder
                finished += [files] * holds(found, files)
                assert holds(found, finished[-1])
                assert all(any(holds(path.parent, own) for path in folder.rglob("run.json")) for own in finished)
            assert found == folder and not list(folder.rglob("*.kept-*")) and not (folder / "only-1").exists()
    assert finished == [old, new, last, last]  # So the steps tried cover all that there are.


def test_predict_finds_the_whole_run_after_a_kill(runs, capsys):
    expected = dermprobe.predict(run("a", "out").folder, "a/table.csv")
    with killed_after(20):
        run("b", "out")
    assert not Path("out/run.json").exists()
    pd.testing.assert_frame_equal(dermprobe.predict("out", "a/table.csv"), expected)
    assert "was stopped" in capsys.readouterr().err


FOLDERS = st.sampled_from(["out", "out", ".", "a", "out/earlier/1"])
FILES = st.sampled_from(
    ["new.csv", "list.csv", "truth.csv", "own.npz", "study.toml", "b/table.csv", "predictions/theirs.csv"]
    + ["out/decisions.csv", "out/model/final.safetensors", "out/earlier/1/decisions.csv", "out/new.csv"]
)
RUNS = st.tuples(st.just("run"), st.sampled_from("ab"), FOLDERS)
COMMANDS = st.one_of(
    RUNS,
    st.tuples(st.just("evaluate"), st.sampled_from(["predictions/theirs.csv", "out/predictions/final.csv"]), FOLDERS),
    st.tuples(st.just("predict"), FOLDERS, FILES),
    st.tuples(st.just("embed"), st.just("own.npz"), FILES),
)
VERBS = {
    "run": run,
    "evaluate": evaluate,
    "predict": lambda folder, out: dermprobe.predict(folder, "a/table.csv", out=out, challenge=True),
    "embed": lambda vectors, out: dermprobe.embed("a/table.csv", encoders=vectors, export=out),
}
STEPS = st.just(10_000) | st.integers(0, 120)


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(first=RUNS, rest=st.lists(st.tuples(RUNS | COMMANDS, STEPS), min_size=3, max_size=7))
@example(first=("run", "a", "."), rest=[(("run", "b", "."), 30), (("evaluate", "predictions/theirs.csv", "."), 99)])
def test_every_input_and_every_model_survives_any_commands_and_kills(study, runs, tmp_path_factory, first, rest):
    os.chdir(shutil.copytree(study[0], tmp_path_factory.mktemp("work"), dirs_exist_ok=True))
    inputs, finished, used = contents("."), set(), set()
    for (verb, source, out), steps in [(first, 10_000), *rest]:
        with killed_after(steps), suppress(dermprobe.InputError):
            VERBS[verb](source, out)
            used |= {out} if verb in ("run", "evaluate") else set()
        whole = {name for name in runs for path in visible("run.json") if holds(path.parent, runs[name])}
        assert holds(Path(), inputs) and whole >= finished
        finished = whole
        for folder in used:
            result = dermprobe.Result(folder)
            assert result.record["command"] == "evaluate" or any(holds(result.folder, own) for own in runs.values())
