"""The server's routes, as an ASGI application. None changes a model or takes a path."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from importlib.metadata import version

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from birt_engine.data.images.pictures import UnreadablePictureError
from birt_engine.inference.prediction import Prediction
from birt_engine.inference.predictor import OutOfMemoryError, Predictor, computing_on
from birt_engine.inference.serving import limits
from birt_engine.inference.serving.doubtful import DoubtfulPhotos
from birt_engine.inference.serving.hugging_face import ClassificationRequest
from birt_engine.inference.serving.limits import check_access
from birt_engine.inference.serving.live_model import LiveModel
from birt_engine.inference.serving.metrics import CONTENT_TYPE, Metrics
from birt_engine.inference.serving.open_inference import (
    InferenceRequest,
    model_metadata,
    version_of,
)

Asked = ClassificationRequest | InferenceRequest
_FAULTS = (HTTPException, UnreadablePictureError, OutOfMemoryError, ValidationError)
# An application that mounts this one may have parameters named `model` and `version` of its own.
_MODEL_PATHS = ("/v2/models/{birt_model}", "/v2/models/{birt_model}/versions/{birt_version}")


def build_app(model: LiveModel, token: str | None, doubtful: DoubtfulPhotos | None) -> Starlette:
    handlers = _Handlers(model, token, doubtful)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with computing_on(model.hardware):
            yield
        model.stopped.set()

    routes = [
        Route("/predict", partial(handlers.answer, ClassificationRequest), methods=["POST"]),
        Route("/metrics", handlers.metrics),
        Route("/v2", handlers.server_metadata),
        Route("/v2/health/live", handlers.live),
        Route("/v2/health/ready", handlers.ready),
    ]
    for path in _MODEL_PATHS:
        routes += [
            Route(path, handlers.model_metadata),
            Route(f"{path}/ready", handlers.model_ready),
            Route(f"{path}/infer", partial(handlers.answer, InferenceRequest), methods=["POST"]),
        ]
    faults = dict.fromkeys(_FAULTS, handlers.refuse)
    return Starlette(routes=routes, exception_handlers=faults, lifespan=lifespan)


class _Handlers:
    def __init__(
        self, model: LiveModel, token: str | None, doubtful: DoubtfulPhotos | None
    ) -> None:
        self._model, self._token, self._doubtful = model, token, doubtful
        self._metrics = Metrics(model.predictor)
        self._queue = limits.RequestQueue(limits.MOST_REQUESTS, "requests")
        self._large = limits.RequestQueue(limits.MOST_LARGE_REQUESTS, "large pictures")

    async def answer(self, format_: type[Asked], request: Request) -> Response:
        began = time.perf_counter()
        self._predictor_for(request)  # to refuse it before its body is read
        with self._queue.place():
            body = await limits.read_body(request)
            asked, is_large = await asyncio.to_thread(_parse, format_, request, body)
            with self._large.place() if is_large else nullcontext():
                job = partial(self._answer, request, asked)
                response, predictions = await self._model.run(job, is_large)
        self._metrics.add(self._model.predictor, predictions)
        self._metrics.latency.observe(time.perf_counter() - began)
        return response

    def _answer(self, request: Request, asked: Asked) -> tuple[Response, list[Prediction]]:
        predictor = self._predictor_for(request)
        predictions = predictor.predict(asked.images)
        for image, prediction in zip(asked.images, predictions, strict=True):
            if self._doubtful and prediction.doubtful:
                self._doubtful.keep(image)
        return asked.response(predictor, predictions), predictions

    async def metrics(self, request: Request) -> Response:
        check_access(request.headers, self._token)
        return Response(self._metrics.text(self._model.predictor), media_type=CONTENT_TYPE)

    async def live(self, _: Request) -> Response:
        return JSONResponse({"live": True, "ready": not self._model.is_deleted})

    async def ready(self, request: Request) -> Response:
        response = await self.live(request)
        response.status_code = 503 if self._model.is_deleted else 200
        return response

    async def server_metadata(self, request: Request) -> Response:
        check_access(request.headers, self._token)
        about = {"name": "birt-tui", "version": version("birt-tui")}
        return JSONResponse({**about, "extensions": ["binary_tensor_data", "classification"]})

    async def model_metadata(self, request: Request) -> Response:
        return JSONResponse(model_metadata(self._predictor_for(request)))

    async def model_ready(self, request: Request) -> Response:
        self._predictor_for(request)
        return JSONResponse({"name": self._model.name, "ready": True})

    def _predictor_for(self, request: Request) -> Predictor:
        """Refuses a request that may not ask, or that names another model or version."""
        check_access(request.headers, self._token)
        predictor = self._model.predictor
        served = {"birt_model": self._model.name, "birt_version": version_of(predictor)}
        if any(request.path_params.get(key, value) != value for key, value in served.items()):
            message = "This server has only version {birt_version} of the model {birt_model}."
            raise HTTPException(404, message.format_map(served))
        if self._model.is_deleted:
            raise HTTPException(503, f"The model {self._model.name} was deleted.")
        return predictor

    async def refuse(self, _: Request, error: Exception) -> Response:
        status, cause, headers = 400, str(error), None
        if isinstance(error, HTTPException):
            status, cause, headers = error.status_code, error.detail, error.headers
        elif isinstance(error, OutOfMemoryError):
            status = 503
        elif isinstance(error, ValidationError):
            first = error.errors()[0]
            cause = f"Cannot read {'.'.join(map(str, first['loc'])) or 'the JSON'}: {first['msg']}"
        self._metrics.refusals.labels(status).inc()
        return JSONResponse({"error": cause}, status, headers)


def _parse(format_: type[Asked], request: Request, body: bytes) -> tuple[Asked, bool]:
    """The request, and whether its pictures are large."""
    asked = format_(body, request.headers)
    return asked, sum(map(limits.checked_pixels, asked.images)) > limits.LARGE_PIXELS
