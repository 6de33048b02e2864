"""How fast `birt-tui serve` answers on loopback, and how it bears changes of version.

python -m benchmarks.serving [PHOTOS] [--rounds COUNT] [--requests COUNT]

PHOTOS is a folder of class folders. Without it, the photos are drawn. The sides take turns, so that
a busy machine slows them alike. Everything is kept in a temporary home.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from importlib import import_module
from io import BytesIO
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil
import torch
from PIL import Image

import birt_engine
from birt_engine.data.images.pictures import read_picture
from birt_engine.training.learner.encoding import batch_rows, encoder_precision
from birt_tui.console.output import show
from birt_tui.console.tables import table

CLIENTS, CHANGES = 8, 5
Rows = list[list[str]]


class Server:
    def __init__(self, port: int, pid: int) -> None:
        self._port, self.process = port, psutil.Process(pid)

    def ask(self, photos: Sequence[bytes]) -> list[dict[str, Any]]:
        """One after another, on one connection. Gives each one's likeliest class."""
        answers = []
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            for photo in photos:
                connection.request("POST", "/predict", photo)
                answer = json.load(response := connection.getresponse())
                assert response.status == 200, answer
                answers.append(answer[0])
        return answers

    def ask_together(self, photos: Sequence[bytes]) -> list[dict[str, Any]]:
        with ThreadPoolExecutor(CLIENTS) as clients:
            shares = clients.map(self.ask, [photos[n::CLIENTS] for n in range(CLIENTS)])
            return [answer for share in shares for answer in share]


@contextmanager
def _serving(model: str) -> Iterator[Server]:
    command = [sys.executable, "-m", "birt_tui", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            addresses = (re.search(r"http://.*:(\d+)", line) for line in process.stderr or [])
            yield Server(int(next(filter(None, addresses))[1]), process.pid)
        finally:
            process.terminate()


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def _draw(folder: Path) -> Path:
    for number in range(24):
        (class_folder := folder / f"class-{number % 3}").mkdir(parents=True, exist_ok=True)
        blots = np.random.default_rng(number).integers(256, size=(24, 32, 3), dtype=np.uint8)
        Image.fromarray(blots).resize((512, 384)).save(class_folder / f"{number}.jpg")
    return folder


def _speed(folder: Path, scratch: Path, rounds: int) -> Rows:
    birt_engine.learn(folder, {"data.resize": "squeeze", "runtime.device": "cpu"}, name="speed")
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(birt_engine.export_onnx("speed", scratch), options)
    model = birt_engine.load_model("speed")
    files = sorted(folder.glob("*/*.jpg"))[:24]
    photos, pixels = [file.read_bytes() for file in files], model.read(files * 2)

    def with_onnxruntime(photo: bytes) -> float:
        image = read_picture(BytesIO(photo), model.image_size, 3, model.network.preset.data)
        return float(session.run(None, {"images": image[None] / np.float32(255)})[0].max())

    def encode() -> None:
        for batch in pixels.split(batch_rows(model.network)):
            model.encode(batch)

    measured = []
    with _serving("speed") as server:
        answers = zip(photos, server.ask(photos), strict=True)
        gap = max(abs(with_onnxruntime(photo) - answer["score"]) for photo, answer in answers)
        server.ask_together(photos)
        model.encode(pixels[:2])
        for _ in range(rounds):
            ours = median(_seconds(server.ask, [photo]) for photo in photos[:12])
            theirs = median(_seconds(with_onnxruntime, photo) for photo in photos[:12])
            time.sleep(0.2)  # onnxruntime's threads spin for a while
            together = len(pixels) / _seconds(server.ask_together, photos * 2)
            encoding = len(pixels) / _seconds(encode)
            measured.append([ours, theirs, ours / theirs, together, encoding, together / encoding])
    ours, theirs, latency, together, encoding, rate = np.median(measured, axis=0)
    return [
        [f"One photo, served in {encoder_precision(model.network)}", f"{1000 * ours:.0f} ms"],
        ["One photo, onnxruntime in fp32", f"{1000 * theirs:.0f} ms"],
        ["Ratio of those", f"{latency:.2f}"],
        ["Largest gap between their top probabilities", f"{gap:.3f}"],
        [f"Photos a second, {CLIENTS} clients", f"{together:.1f}"],
        ["Photos a second, encoding alone", f"{encoding:.1f}"],
        ["Ratio of those", f"{rate:.2f}"],
    ]


def _endurance(scratch: Path, requests: int) -> Rows:
    """With the tests' tiny model. Each edit is made while the clients are asking."""
    import_module("tests.photos").photo_model(scratch, tested=False)
    photos = [file.read_bytes() for file in scratch.glob("photos/*/*")]
    rows, count = [], 0
    with _serving("shop") as server, ThreadPoolExecutor(1) as editor:
        for version in range(1, CHANGES + 2):
            if version > 1:
                rename = {"ant" + "s" * (version - 2): "ant" + "s" * (version - 1)}
                editor.submit(birt_engine.edit, "shop", rename=rename, force=True)
            deadline, seen = time.monotonic() + 120, 0
            while seen != version or count < version * requests / (CHANGES + 1):
                assert seen == version or time.monotonic() < deadline, f"No version {version}."
                answers = server.ask_together(photos)
                seen, count = answers[-1]["version"], count + len(answers)
            memory = f"{server.process.memory_info().rss / 1e6:.0f} MB"
            rows.append([f"Memory at version {version}, after {count:,} good answers", memory])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="?")
    parser.add_argument("--rounds", type=int, default=5, help="0 leaves out the speeds")
    parser.add_argument("--requests", type=int, default=5000, help="0 leaves out the versions")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ.update(BIRT_TUI_HOME=name, BIRT_TUI_TOKEN="", ORT_DISABLE_TELEMETRY="1")
        if options.rounds:
            rows += _speed(options.photos or _draw(scratch / "drawn"), scratch, options.rounds)
        if options.requests:
            rows += _endurance(scratch, options.requests)
    show(table(["", "Measured"], rows, f"Serving, with {torch.get_num_threads()} threads"))


if __name__ == "__main__":
    main()
