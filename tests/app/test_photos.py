"""Testing, teaching and exporting a finished run's model, with the real engine."""

import shutil
from pathlib import Path

import birt_engine
from birt_engine.runs.folder import Run
from tests.app.driving import using
from tests.photos import draw_photos, photo_preset, photo_run


async def test_a_model_is_read_evaluated_tried_and_exported(tmp_path, request):
    run = photo_run(tmp_path)
    elsewhere = draw_photos(tmp_path / "elsewhere", ["ant", "bee", "cow", "fox"], count=4, seed=1)
    for number in range(3):
        (elsewhere / "cow" / f"{number}.png").rename(elsewhere / "bee" / f"cow{number}.png")
    (tmp_path / "photos" / "dog" / "broken.png").write_text("no picture")
    async with using(watch=run) as user:
        await user.sees("finished")
        await user.press("u", f"accuracy {run.summary().last_accuracy:.2f}", "8 images of 4")
        await user.press("v")
        await user.enter_path(elsewhere)
        await user.sees("3 known classes", "1 that it never learnt")
        await user.press("ctrl+r", "Evaluating")
        process = await user.until(lambda: user.app.model_process.worker)
        await user.press("escape", "Cancelled", "8 images of 4")
        await user.until(lambda: not process.is_alive)
        request.getfixturevalue("forked_children")  # any sooner, it would finish before the escape
        await user.press("v")
        await user.enter_path(elsewhere)
        await user.sees("3 known classes")
        await user.press("ctrl+r", "accuracy 75.00", "57.1%", "bee · taken for cow (3)")
        await user.press("3", "3 of 7 images of bee were taken for cow")
        await user.press("enter", "Most confused: bee and cow, in 3", "cow0.png", "▄")
        await user.press("enter", "Answers · 3 images", "working", "semantic")
        await user.press("i")
        await user.enter_path(tmp_path / "photos" / "dog")
        await user.sees("11 images")
        await user.press("end", "broken.png", "unreadable", "Cannot read it")
        await user.press("s", "Save the answers")
        user.app.screen.query_one("Input").value = str(saved := tmp_path / "answers.csv")
        await user.press("enter", "Wrote")
        assert saved.read_text().count(",dog,") == 10
        shutil.rmtree(elsewhere)
        await user.press("2 a", "moved or gone")
        await user.press("x m")
        await user.enter_path(tmp_path / "out")
        await user.sees("Wrote to")
    assert (tmp_path / "out" / "model.onnx").stat().st_size > 1000


async def test_a_lesson_is_planned_watched_and_listed_under_its_parent(
    tmp_path, finished_photo_run
):
    run = finished_photo_run
    Run.create(photo_preset(tmp_path, {"name": "between"}))
    draw_photos(tmp_path / "more", ["eel", "Ant ", "bee"], seed=1)
    async with using(watch=run) as user:
        await user.sees("finished")
        await user.press("u", "Teach")
        await user.press("t")
        await user.enter_path(tmp_path / "more")
        await user.sees("spelt almost like", "known bee", "new   eel")
        await user.press("ctrl+r 1", "1 new class, 2 known", "5 in all")
        await user.press("e m o d e l . b l o c k s = 9 enter", "cannot change")
        await user.press("ctrl+z", "1 new class")
        await user.press("ctrl+r", "What the lesson cost", "New: eel", "More images of: ant, bee")
        lesson = birt_engine.list_runs()[0]
        await user.sees(f"{lesson.lesson.new_before:.2f}", f"{run.id}  photos")
        for key, words in {"1": "Noise firing", "3": "eel", "5": "earlier classes"}.items():
            await user.press(key, words)
        await user.press("f4", "└ + more")
        names = [row.summary.name for row in user.app.screen.table.rows]
        assert names == ["between", "photos", "photos + more"]


async def test_the_memory_names_its_files_and_a_run_becomes_a_model(finished_photo_run):
    record = finished_photo_run.image_record()
    held = [record.find(digest) for digest in record.memory]
    async with using(watch=finished_photo_run) as user:
        await user.sees("finished")
        await user.press("3", "Files")
        await user.press("down")
        name = user.app.screen.query_one("ClassList").current.name
        files = [file for _, file in user.app.screen.query_one("FileList").rows]
        assert files == [image.path for image in held if image.class_name == name] != []
        await user.sees(files[0][-12:])
        await user.press("f6", "No models yet")
        await user.press("a r", finished_photo_run.id)
        await user.press("enter", "The model's name")
        await user.press("k e p t enter", "kept, version 1, in use", "Started from a finished run")


async def test_the_memory_of_an_older_format_says_that_it_cannot_know_its_files():
    run = Run(Path(__file__).parents[1] / "fixtures" / "format-2-teachable" / "pretrained")
    async with using(watch=run) as user:
        await user.sees("finished")
        await user.press("3", "did not record which files")
