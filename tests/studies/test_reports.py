import csv
import html
import io
import json
import re
import shlex
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from PIL import Image

from birt_engine.common.text import printable
from birt_engine.config.presets.fields import differing_settings
from birt_engine.runs import events as ev
from birt_engine.runs.annotations import annotate
from birt_engine.runs.folder import Run
from birt_engine.studies.reports.curves import grid_of
from birt_engine.studies.reports.figures import (
    accuracy_figure,
    bytes_figure,
    heat_map_figure,
    matrix_figure,
)
from birt_engine.studies.reports.grouping import report_by_settings
from birt_engine.studies.reports.plot_style import plot_text
from birt_engine.studies.reports.selection import select
from tests.studies.recorded import recorded_run
from tests.support import AWKWARD_NAMES, call, tiny_arguments, tiny_preset


def report(*references):
    outcome = call("report", *references, "--json")
    assert outcome.status == 0, outcome.stderr
    return json.loads(outcome.stdout)


def labels(*references):
    return [row["label"] for row in report(*references)["rows"]]


def three_seeds(**options):
    return [recorded_run(a, {"seed": seed}, **options) for seed, a in enumerate([40, 50, 60])]


def test_differing_settings_gives_every_presets_value():
    presets = [tiny_preset(), tiny_preset({"name": "x", "seed": 4}), tiny_preset()]
    assert differing_settings(presets) == {"seed": [0, 4, 0]}


def test_seeds_give_the_mean_and_the_sample_deviation():
    three_seeds()
    assert report("study")["warnings"] == []
    cells = " ".join(call("report", "study").stdout.split())
    assert "BiRT 3 40.00 ± 10.00 50.00 ± 10.00 75.00 ± 5.00 50.00 ± 10.00 2.5 kB 20" in cells
    assert (
        "$-$50.00"
        in call("report", "study", "--format=latex", "--metrics=backward_transfer").stdout
    )


def test_the_band_is_one_sample_deviation():
    three_seeds()
    after = accuracy_figure(report_by_settings(select(["study"])).rows).axes[1]
    assert list(after.lines[0].get_ydata()) == [100, 50]
    assert {y for x, y in after.collections[0].get_paths()[0].vertices if x == 2} == {40, 60}


def test_accuracy_stands_against_all_that_is_kept_and_not_the_buffer_alone():
    three_seeds()
    recorded_run(70, {"method": "ridge"}, state_bytes=45_000_000)
    recorded_run(20, {"method": "naive"}, state_bytes=0)
    assert [row["state_bytes"] for row in report("study")["rows"]] == [2500, 45_000_000, 0]
    assert "45.0 MB" in call("report", "study").stdout
    (axes,) = bytes_figure(report_by_settings(select(["study"])).rows).axes
    points = [tuple(bar.lines[0].get_xydata()[0]) for bar in axes.containers]
    assert points == [(2500, 50), (45_000_000, 60), (0, 10)]
    assert all(axes.get_xlim()[0] < kept < axes.get_xlim()[1] for kept, _ in points)


def test_the_matrix_names_domains_where_the_seeds_agree():
    def ticks():
        axes = matrix_figure(report_by_settings(select(["study"])).rows).axes[0]
        return [label.get_text() for label in axes.get_xticklabels()]

    recorded_run(domains=("photo", "sketch"))
    assert ticks() == ["photo", "sketch"]
    recorded_run(overrides={"seed": 1}, domains=("sketch", "photo"))
    assert "photo" not in ticks()


def test_unfinished_runs_and_repeated_seeds_are_left_out_aloud():
    three_seeds()
    repeat = recorded_run(99, {"seed": 1})
    stopped = recorded_run(99, {"seed": 5}, status="stopped")
    recorded_run(99, {"method": "er"}, status="diverged")
    made = report("study")
    assert [(row["n"], row["last_accuracy_mean"]) for row in made["rows"]] == [(3, 50), (0, None)]
    assert all(word in str(made["warnings"]) for word in (repeat.id, stopped.id, "diverged"))


def test_rows_are_labelled_by_variant_and_then_by_settings():
    recorded_run(50, {"method": "er"}, variant="images")
    recorded_run(50, {"memory.size": 20}, variant="ours")
    recorded_run(50, {"memory.size": 30}, variant="ours")
    loose = recorded_run(50, {"method": "derpp"}, sweep=None)
    assert labels("stu", loose.id) == [
        "images",
        "ours, memory.size=20",
        "ours, memory.size=30",
        "method=derpp, memory.size=20",
    ]


def test_copies_from_another_machine_join_their_row(tmp_path):
    folder = {"data.dataset": "folder"}
    here = recorded_run(40, folder | {"data.path": "/here"}, variant="ours")
    there = recorded_run(60, folder | {"data.path": "/there", "seed": 1, "runtime.threads": 9})
    shutil.move(there.path, tmp_path / "copied" / "renamed")
    shutil.copytree(here.path, tmp_path / "copied" / "again")
    made = report("study", tmp_path / "copied")
    assert [(row["label"], row["n"]) for row in made["rows"]] == [("ours", 2)]
    assert made["warnings"] == []


def test_changed_images_are_never_averaged_together():
    recorded_run()
    recorded_run(50, {"seed": 1}, fingerprint="b" * 64)
    assert labels("study") == ["birt, data aaaaaa", "birt, data bbbbbb"]


@pytest.mark.parametrize("table_format", ["table", "markdown", "csv", "latex", "json"])
def test_every_format_carries_the_warnings(table_format):
    recorded_run()
    other = {"data.validation_share": 0.2, "finetune.source": "dataset"}
    recorded_run(50, other, fingerprint="b" * 64, tasks=(("a", "c"), ("b", "d")))
    text = call("report", "study", "--format", table_format).stdout
    for warning in ("other data", "other tasks", "other splits", "beyond the memory"):
        assert warning in text


@pytest.mark.parametrize("table_format", ["table", "markdown", "csv", "latex", "json"])
def test_every_format_names_what_is_added_to_a_baseline(table_format):
    recorded_run()
    recorded_run(50, {"method": "er", "memory.selection": "herding"})
    text = call("report", "study", "--format", table_format, "--against=method=er").stdout
    assert "Added to ER: rows that are chosen by herding" in text
    assert labels("study") == ["method=birt", "method=er"]


def test_compare_keeps_seeds_apart():
    first, second, _ = three_seeds()
    rows = json.loads(call("runs", "compare", first.id, second.path, "--json").stdout)["rows"]
    assert [(row["label"], row["last_accuracy"]) for row in rows] == [
        (f"{first.id} seed=0", 40),
        (f"{second.id} seed=1", 50),
    ]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["stody"], "Sweeps: study"),
        (["stud"], "Several sweeps"),
        (["x" * 5000], "No sweep or run"),
        (["study", "--metrics=speed"], "No metric speed"),
        (["study", "--figures=png"], "--out"),
        (["study", "--label=Ours"], "ROW=TEXT"),
        (["study", "--label=eer=Ours"], "No row eer"),
    ],
)
def test_bad_input_is_refused(arguments, expected):
    recorded_run()
    recorded_run(sweep="studio")
    outcome = call("report", *arguments)
    assert outcome.status == 2
    assert expected in outcome.stderr


@pytest.fixture
def awkward_study():
    for size, name in enumerate([*AWKWARD_NAMES, "_$x^$|\\"], 20):
        recorded_run(50, {"memory.size": size}, variant=name)


@pytest.mark.usefixtures("awkward_study")
def test_awkward_names_stay_text_in_tables():
    texts = {
        f: call("report", "study", "--format", f).stdout
        for f in ("table", "markdown", "csv", "latex")
    }
    assert all("\x1b" not in text and "猫" in text for text in texts.values())
    assert all(name in texts["table"] for name in AWKWARD_NAMES[:-1])
    assert r"\[bold\]x" in texts["markdown"]
    assert r"\_\$x^\$\|\\" in texts["markdown"]
    assert r"a\_b\&c" in texts["latex"]
    assert "'=1+1" in [row["label"] for row in csv.DictReader(io.StringIO(texts["csv"]))]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.usefixtures("awkward_study")
def test_the_latex_compiles(tmp_path):
    table = call("report", "study", "--format=latex").stdout
    preamble = r"\documentclass{article}\usepackage{booktabs}"
    document = preamble + r"\begin{document}" + table + r"\end{document}"
    (tmp_path / "paper.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    compiled = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert compiled.returncode == 0, compiled.stdout


@pytest.mark.filterwarnings("error:Glyph")
def test_figures_keep_names_as_text_and_carry_the_warnings(tmp_path):
    name = "_$x^$ ../猫\x1b"
    recorded_run(50, {"finetune.source": "dataset"}, variant=name)
    out = tmp_path / "out"
    assert call("report", "study", "--out", out).status == 0
    for figure in ("accuracy", "loss", "matrix"):
        text = "".join(ElementTree.parse(out / f"{figure}.svg").getroot().itertext())
        assert "_$x^$ ../" in text
        assert "beyond the memory" in text
        assert (out / f"{figure}.pdf").read_bytes().startswith(b"%PDF")
        with Image.open(out / f"{figure}.png") as picture:
            assert picture.width > 500
    assert len(list(out.iterdir())) == 12 + 5


def test_rows_get_a_papers_labels_which_the_user_can_change():
    for method, size in (("derpp", 20), ("derpp", 30), ("er", 20)):
        recorded_run(50, {"method": method, "memory.size": size})
    joined = recorded_run(50, {"method": "er_ace"}, variant="er_ace small")

    def titles(*options):
        return [row["title"] for row in report("study", *options)["rows"]]

    assert titles() == [
        "DER++, memory.size=20",
        "DER++, memory.size=30",
        "ER, memory.size=20",
        "ER-ACE small",
    ]
    annotate(joined, label="Theirs")
    renaming = ("--label=method=derpp, memory.size=30=λ=2", "--label=er = Replay")
    assert titles(*renaming)[1:] == ["λ=2", "Replay", "Theirs"]
    assert report("study", *renaming, "--against=Replay")["rows"][0]["against"].startswith(
        "method=er"
    )


def test_runs_that_wait_share_a_row_with_those_that_settled_their_precision():
    automatic = {"runtime.precision": "auto"}
    Run.create(tiny_preset(automatic | {"seed": 1}), sweep="study")
    started = ev.Started(
        versions={}, platform="", device="cpu", hardware="CPU", precision="fp32", threads=1
    )
    recorded_run(50, automatic, events=[started])
    assert labels("study") == ["birt"]


def test_axes_are_fitted_to_the_data():
    recorded_run(90)
    low, high = accuracy_figure(report_by_settings(select(["study"])).rows).axes[0].get_ylim()
    assert 75 < low < 80 < 100 < high < 105


def test_a_grid_of_two_keys_is_a_heat_map_and_other_sweeps_are_not():
    def grid():
        return grid_of(report_by_settings(select(["study"])).rows)

    for size in (100, 20):
        recorded_run(size, {"method": "er", "memory.size": size})
    assert grid() is None
    for size in (100, 20):
        recorded_run(size - 5, {"method": "derpp", "memory.size": size})
    assert (grid().down, grid().across) == (
        ("method", ["ER", "DER++"]),
        ("memory.size", ["20", "100"]),
    )
    (mesh,) = heat_map_figure(grid(), "last_accuracy").axes[0].collections
    assert mesh.get_array().tolist() == [[20, 100], [15, 95]]


def test_the_page_holds_the_tables_the_figures_and_its_command(tmp_path):
    name = "<script>alert(1)</script>"
    recorded_run(50, {"method": "derpp"})
    recorded_run(60, variant=name)
    options = ["--against", "DER++", "--figures", "svg", "--out"]
    assert call("report", "study", *options, tmp_path / "out").status == 0
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<script" not in page
    assert str(tmp_path) not in page
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)', page))
    assert page.count("<img") == len(list((tmp_path / "out").glob("*.svg"))) == 5
    command = shlex.join(["birt-tui", "report", "study", *options, "out"])
    for shown in (
        f"<td>{html.escape(name)}</td>",
        "Difference from DER++",
        "+10.00",
        "memory.size=20",
        command,
    ):
        assert shown in page
    assert "method=derpp" not in (tmp_path / "out" / "accuracy.svg").read_text()


def test_a_table_imports_no_heavy_library():
    recorded_run()
    script = (
        "import sys; from birt_tui.cli import cli; cli(['report', 'study'], standalone_mode=False);"
        "assert not {'torch', 'matplotlib', 'submitit', 'tensorboard'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_precision_tells_experiments_apart_and_thumbnails_do_not():
    runs = [
        recorded_run(50, {"seed": 0}),
        recorded_run(60, {"seed": 1, "memory.thumbnails": False}),
        recorded_run(70, {"seed": 2, "runtime.precision": "bf16"}),
    ]
    rows = json.loads(call("report", *(run.id for run in runs), "--json").stdout)["rows"]
    assert {row["label"]: row["seeds"] for row in rows} == {
        "runtime.precision=fp32": [0, 1],
        "runtime.precision=bf16": [2],
    }


def test_a_model_that_fine_tuning_does_not_move_is_never_called_fine_tuned():
    settings = {"evaluation.model": "semantic", "finetune.source": "dataset"}
    ran = call("run", *tiny_arguments(settings))
    assert "semantic ◂" in ran.stdout
    assert not re.search("semantic( model)?, after", ran.stdout + ran.stderr)
    assert json.loads(call("report", "latest", "--json").stdout)["rows"][0]["finetuned"] is False


@pytest.mark.parametrize(
    ("name", "lines", "drawn"),
    [
        ("abcdefghijklmnop", 1, "abcdefg…"),
        ("ab cdefghijklmnop", 1, "ab cdef…"),
        ("ab cd efghijk lmnop qr", 2, "ab cd\nefghijk…"),
        ("abcdefghijklmnopqrs", 2, "abcdefgh\nijklmno…"),
        ("abcdefgh", 1, "abcdefgh"),
    ],
)
def test_a_long_name_keeps_its_beginning(name, lines, drawn):
    assert plot_text(name, 8, lines) == drawn


def test_a_name_cannot_reorder_its_line_but_keeps_its_joiners():
    assert printable("a\u202eb\u2067") == plot_text("a\u202eb\u2067", 40) == r"a\u202eb\u2067"
    assert printable("می\u200cروم 👩\u200d🔬") == "می\u200cروم 👩\u200d🔬"
