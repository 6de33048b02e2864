"""Random commands on models, with faults and kills, against a plain reference of what they hold.

python -m tests.models.life 300    # until that many commands have really been killed
python -m tests.models.life 300 7  # the same, from the seed 7 on
"""

import copy
import os
import random
import shutil
import signal
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from unittest import mock

import birt_engine
from birt_engine.training.learner.row_files import StoredRows
from tests.driver import run_command
from tests.forking import fork
from tests.photos import COLOURS, draw_photos, model_settings
from tests.support import call


@dataclass
class Version:
    labels: dict  # from a photo's name to its class
    corrected: set = field(default_factory=set)
    erased: set = field(default_factory=set)


@dataclass
class Model:
    versions: dict
    in_use: int
    last: int
    seen: set  # the photos that may be in the home for its sake

    @property
    def shown(self):
        return sorted(self.versions), self.in_use, self.versions[self.in_use].labels


def shown(models):
    return {name: model.shown for name, model in models.items()}


def observed():
    """Listing the models is "the next command", which finishes what a fault left."""
    found = {}
    for model in birt_engine.list_models():
        labels = {Path(i.path).name: i.class_name for i in birt_engine.list_images(model.name)}
        assert birt_engine.open_run(model.name).summary().buffer == Counter(labels.values())
        versions = [version.version for version in birt_engine.model_log(model.name)]
        found[model.name] = versions, model.version, labels
    return found


def traces_of_photos(folder, settings):
    """By a photo's name: that name, its digests, its pixels and its rows, as bytes."""
    run = birt_engine.open_run(birt_engine.learn(folder, settings).id)
    model, traces = birt_engine.load_model(run), {}
    stored = [StoredRows(run.path, run.finished().saved, kind) for kind in ("memory", "features")]
    for image in run.image_record().images:
        digests, pixels = [image.digest, image.pixels], model.read([image.path])
        tensors = [pixels, *(rows[bytes.fromhex(image.digest)] for rows in stored)]
        name = Path(image.path).name
        traces[name] = [
            *(text.encode() for text in (name, *digests)),
            *map(bytes.fromhex, digests),
            *(tensor.numpy().tobytes() for tensor in tensors),
        ]
    return traces


class Life:
    """The home is BIRT_TUI_HOME, and all else lies under `root`."""

    def __init__(self, root, seed):
        self.root, self.rng, self.numbers = root, random.Random(seed), count()
        self.home, self.kills = Path(os.environ["BIRT_TUI_HOME"]), Counter()
        settings, pool = model_settings(root), draw_photos(root / "pool", COLOURS, 4, seed=3)
        files = sorted(pool.rglob("*.png"))
        renamed = (file.rename(file.with_stem(f"private-{n:02}")) for n, file in enumerate(files))
        self.files = {file.name: file for file in renamed}
        with mock.patch.dict(os.environ, BIRT_TUI_HOME=str(root / "other home")):
            self.traces = traces_of_photos(pool, settings)
        labels = {name: file.parent.name for name, file in list(self.files.items())[:12]}
        birt_engine.learn(self.folder_of(labels), settings, name="shop")
        self.models = {"shop": Model({1: Version(labels)}, 1, 1, set(labels))}
        self.packs = {birt_engine.pack_model("shop", root / "first.birt"): (1, Version(labels))}

    def folder_of(self, labels):
        folder = self.root / f"lesson-{next(self.numbers)}"
        for photo, name in labels.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            shutil.copy(self.files[photo], folder / name)
        return folder

    def step(self, execute):
        """`execute` runs a command, and gives its exit status or None if it was cut short."""
        after = copy.deepcopy(self.models)
        kinds = [self.teach] * 3 + [self.edit] * 4 + [self.use, self.prune, self.prune, self.pack]
        kinds += [self.delete, self.add] if len(after) < 3 else [self.delete]
        name = self.rng.choice(sorted(after) or ["shop"])
        command, expected = (self.rng.choice(kinds) if after else self.add)(after, name)
        runs = {run.id for run in birt_engine.list_runs()}
        status = execute(command)
        assert status in (expected, None), (command, status)
        now = observed()
        if status is None:
            self.kills[command[1] if command[0] == "models" else command[0]] += 1
            left = [run for run in birt_engine.list_runs() if run.id not in runs]
            if now == shown(self.models) and left and self.rng.random() < 0.5:
                status = call("resume", left[0].id, "--json").status
                assert status == expected, (command, status)
                now = observed()
        if status is not None or now != shown(self.models):
            self.models = after
        assert now == shown(self.models), command
        self.check_home(
            status is not None and command[:2] in (["models", "prune"], ["models", "delete"]), name
        )

    def check_home(self, was_cleared, name):
        files = {file: file.read_bytes() for file in self.home.rglob("*") if file.is_file()}
        for photo in self.files.keys() - {p for model in self.models.values() for p in model.seen}:
            holding = [f for f in files if any(trace in files[f] for trace in self.traces[photo])]
            assert not holding, (photo, holding)
        assert not [*self.home.glob("models/.*.removing"), *self.home.glob("*/.*.partial")]
        assert all((folder / "run.json").exists() for folder in self.home.glob("runs/*"))
        if was_cleared:
            runs = [run for run in birt_engine.list_runs() if run.model == name]
            assert len(runs) == (len(self.models[name].versions) if name in self.models else 0)
        for model, own in self.models.items():
            (answer,) = birt_engine.predict(model, self.root / "photos" / "ant" / "0.png")
            assert answer.probabilities.keys() == set(own.versions[own.in_use].labels.values())

    # Each of these changes `models` as the command should, and gives that command and its status.

    def a_class(self, version):
        return self.rng.choice([*sorted({*version.labels.values()}), f"kind {next(self.numbers)}"])

    def teach(self, models, name):
        before = models[name].versions[models[name].in_use]
        version, label = copy.deepcopy(before), self.a_class(before)
        photos = (
            self.rng.sample(sorted(self.files), 3) + sorted(before.erased | before.corrected)[:2]
        )
        if self.rng.random() < 0.3:
            given = [*(self.files[photo] for photo in photos), f"--class={label}"]
            version.corrected |= {p for p in photos if before.labels.get(p, label) != label}
            version.erased -= set(photos)
        else:
            given = [self.folder_of(dict.fromkeys(photos, label)), "--set=data.classes=top"]
            photos = [photo for photo in photos if photo not in version.erased]
        version.labels |= {
            p: label for p in photos if "--class" in given[-1] or p not in version.corrected
        }
        for each in (models, self.models):  # also if it is refused or cut short
            each[name].seen.update(photos)
        is_refused = not {*before.labels.values()} <= {*version.labels.values()}
        return ["teach", name, *given, "--force", "--json"], self.made(
            models[name], version, is_refused
        )

    def edit(self, models, name):
        version = copy.deepcopy(models[name].versions[models[name].in_use])
        photo, label = self.rng.choice(sorted(version.labels)), self.a_class(version)
        own, kind = (
            version.labels[photo],
            self.rng.choice(["relabel", "forget", "forget", "remove", "rename"]),
        )
        others = {p: c for p, c in version.labels.items() if c != own}
        if kind == "relabel":
            argument, version.labels[photo] = f"{self.files[photo]}={label}", label
            version.corrected.add(photo)
        elif kind == "rename":
            argument, version.labels = (
                f"{own}={label}",
                dict.fromkeys(version.labels, label) | others,
            )
        elif kind == "remove":
            argument, version.labels = own, others
        else:
            argument = self.files[photo]
            del version.labels[photo]
            version.erased.add(photo)
        version.corrected &= version.labels.keys()
        is_refused = len({*version.labels.values()}) < 2 or (
            own == label and kind in ("relabel", "rename")
        )
        force = [] if kind in ("forget", "remove") else ["--force"]
        command = ["edit", name, f"--{kind}={argument}", *force, "--json"]
        return command, self.made(models[name], version, is_refused)

    def made(self, model, version, is_refused):
        if not is_refused:
            model.in_use = model.last = model.last + 1
            model.versions[model.last] = version
        return 2 if is_refused else 0

    def use(self, models, name):
        models[name].in_use = self.rng.choice(sorted(models[name].versions))
        return ["models", "use", name, models[name].in_use], 0

    def prune(self, models, name):
        model = models[name]
        erased = model.versions[model.in_use].erased
        model.versions = {
            number: version
            for number, version in model.versions.items()
            if number >= model.in_use and erased.isdisjoint(version.labels)
        }
        model.seen = {photo for version in model.versions.values() for photo in version.labels}
        return ["models", "prune", name, "--yes"], 0

    def pack(self, models, name):
        model, file = models[name], self.root / f"{next(self.numbers)}.birt"
        version = model.versions[model.in_use]
        self.packs[file] = model.in_use, Version(dict(version.labels), set(version.corrected))
        return ["models", "pack", name, "--out", file], 0

    def add(self, models, _):
        file = self.rng.choice([file for file in self.packs if file.exists()])
        name = next(each for each in ("shop", "shed", "barn") if each not in models)
        number, version = self.packs[file]
        models[name] = Model({number: copy.deepcopy(version)}, number, number, set(version.labels))
        return ["models", "add", file, "--name", name, "--json"], 0

    def delete(self, models, name):
        del models[name]
        return ["models", "delete", name, "--yes"], 0

    # Two ways to run a command.

    def with_fault(self, command):
        """Half of the commands are interrupted, just before one of their changes to the disk."""
        chances, fired = count(self.moment(command) if self.rng.random() < 0.5 else -1, -1), []

        def faulty(change, path, *arguments, **options):
            is_clean_up = change.__name__ == "unlink" and Path(path).name.endswith(_CLEAN_UP)
            if not is_clean_up and next(chances) == 0:
                fired.append(path)
                raise KeyboardInterrupt
            return change(path, *arguments, **options)

        with ExitStack() as patches:
            for change in (os.replace, os.rename, os.link, os.unlink, os.rmdir):
                patches.enter_context(
                    mock.patch.object(os, change.__name__, partial(faulty, change))
                )
            status = call(*command).status
        return None if fired else status

    def with_kill(self, command):
        """A real process, killed before one of its changes to the disk or at a random time."""
        is_timed = self.rng.random() < 0.25
        target = partial(run_command, changes=None if is_timed else self.moment(command))
        with open(os.devnull, "w") as nowhere:
            process = fork(target, [command], dict.fromkeys((1, 2), nowhere.fileno()))
        process.join(self.rng.uniform(0, 0.5) if is_timed else None)
        process.kill()
        process.join()
        return None if process.exitcode == -signal.SIGKILL else process.exitcode

    def moment(self, command):
        most = {"use": 3, "pack": 12, "add": 25, "prune": 35, "delete": 30}
        return self.rng.randrange(most[command[1]] if command[0] == "models" else 45)


# A process that lives on cannot leave these behind, as a killed one does.
_CLEAN_UP = (".partial", "heartbeat.json", "requests", "lock", "lease", "turn")

if __name__ == "__main__":
    kills = Counter()
    for seed in count(int(sys.argv[2]) if sys.argv[2:] else 0):
        with (
            tempfile.TemporaryDirectory() as root,
            mock.patch.dict(os.environ, BIRT_TUI_HOME=f"{root}/home"),
        ):
            life = Life(Path(root), seed)
            for _ in range(40):
                life.step(life.with_kill)
        kills += life.kills
        print(f"{kills.total()} kills, and nothing amiss: {dict(kills)}", flush=True)
        if kills.total() >= int(sys.argv[1]):
            break
