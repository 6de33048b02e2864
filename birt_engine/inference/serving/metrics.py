"""What `/metrics` tells Prometheus, and noticing when the photos have drifted from those learnt."""

import logging
import re
from collections import deque
from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from scipy.special import bdtrc

from birt_engine.inference.prediction import Prediction
from birt_engine.inference.predictor import Predictor

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
RECENT_ANSWERS = 100
# Drift is a recent share of unknown answers that even twice the expected share would hardly give.
# The margin allows for a threshold that was set on few photos, and for photos that come in bursts.
_TOLERATED_FACTOR, _DRIFT_P_VALUE = 2, 1e-5
# The client adds these series to every counter. Its own switch would affect the whole process.
_CREATION_TIME = re.compile(rb"(# \w+ )?\w+_created\b")
_MARKS = ("unknown", "doubtful")
log = logging.getLogger(__name__)


class DriftWatch:
    """The recent answers of one version."""

    def __init__(self, expected_unknown: float | None) -> None:
        self.recent: deque[Prediction] = deque(maxlen=RECENT_ANSWERS)
        self.is_drifting, self._expected = False, expected_unknown

    def add(self, prediction: Prediction) -> None:
        """It logs a drift once, and again only after the share has been back to normal."""
        self.recent.append(prediction)
        if self._expected is None:
            return
        count, unknown = len(self.recent), sum(bool(each.unknown) for each in self.recent)
        tolerated = min(_TOLERATED_FACTOR * self._expected, (1 + self._expected) / 2)
        if not self.is_drifting and bdtrc(unknown - 1, count, tolerated) < _DRIFT_P_VALUE:
            self.is_drifting = True
            log.warning(
                "Drift: %d of the last %d photos are unknown, where %g%% are expected. The camera, "
                "the light or the things in the photos may have changed.",
                *(unknown, count, 100 * self._expected),
            )
        elif self.is_drifting and unknown <= self._expected * count:
            self.is_drifting = False
            log.info("The share of unknown photos is back to normal.")


class Metrics:
    """Only the event loop uses it. Each application has its own registry."""

    def __init__(self, predictor: Predictor) -> None:
        self._registry = registry = CollectorRegistry()

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"birt_{name}", meaning, labels, registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"birt_{name}", meaning, labels, registry=registry)

        self._version = gauge("model_version", "The version that answers.", "model", "run")
        self._answers = counter("answers", "Answers, by their likeliest class.", "class")
        self._marked = {m: counter(f"{m}_answers", f"Answers that are {m}.") for m in _MARKS}
        self._recent = {m: gauge(f"{m}_share", f"Of recent answers, those {m}.") for m in _MARKS}
        self._expected = {
            m: gauge(f"expected_{m}_share", f"Of photos like those learnt, those {m}.")
            for m in _MARKS
        }
        self._drift = gauge("drift", "1 while unknown answers are clearly too frequent.")
        self.refusals = counter("refusals", "Requests that were refused, by status.", "status")
        self.latency = Histogram("birt_latency_seconds", "Time to answer.", registry=registry)
        self._begin(predictor)

    def _begin(self, predictor: Predictor) -> None:
        run = self._run = predictor.run
        self._version.clear()
        self._version.labels(run.record.model or run.id, run.id).set(predictor.version or 1)
        for name in predictor.class_names:
            self._answers.labels(name)  # so that it is listed before its first answer
        unknown = None if predictor.model.unknown_below is None else run.preset.keep.unknown_share
        self._expected["unknown"].set(unknown or 0)
        self._expected["doubtful"].set(_expected_doubtful(predictor))
        self._watch = DriftWatch(unknown)

    def add(self, current: Predictor, predictions: Sequence[Prediction]) -> None:
        if current.run is not self._run:
            self._begin(current)
        for prediction in predictions:
            self._answers.labels(prediction.class_name).inc()
            for mark, total in self._marked.items():
                total.inc(bool(getattr(prediction, mark)))
            self._watch.add(prediction)

    def text(self, current: Predictor) -> bytes:
        self.add(current, [])
        recent = self._watch.recent
        for mark, share in self._recent.items():
            share.set(sum(bool(getattr(each, mark)) for each in recent) / max(len(recent), 1))
        self._drift.set(self._watch.is_drifting)
        lines = generate_latest(self._registry).splitlines(keepends=True)
        return b"".join(line for line in lines if not _CREATION_TIME.match(line))


def _expected_doubtful(predictor: Predictor) -> float:
    """As the version measured it, on photos that it did not learn from."""
    if promise := predictor.model.promise:
        return 1 - promise.answered / 100
    scored = predictor.run.evaluation()
    return scored.doubtful / 100 if scored and scored.counted else float("nan")
