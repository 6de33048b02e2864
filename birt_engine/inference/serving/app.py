"""The server's routes, as an ASGI application. None changes a model or takes a path."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from birt_engine.data.images.pictures import UnreadablePictureError
from birt_engine.inference.predictor import Predictor
from birt_engine.inference.serving.access import check_access
from birt_engine.inference.serving.doubtful import DoubtfulPhotos
from birt_engine.inference.serving.hugging_face import ClassificationRequest
from birt_engine.inference.serving.limits import RequestQueue, check_pixels, read_body
from birt_engine.inference.serving.live_model import LiveModel
from birt_engine.inference.serving.open_inference import (
    InferenceRequest,
    model_metadata,
    version_of,
)
from birt_engine.runs.folder import Run
from birt_engine.training.learner.saved_model import on_usable_cores

Format = type[ClassificationRequest] | type[InferenceRequest]


def build_app(
    run: Run, follows: bool, token: str | None, doubtful: DoubtfulPhotos | None
) -> Starlette:
    """The model is loaded before this returns, so the server is ready as soon as it answers."""
    model = LiveModel(run)
    handlers = _Handlers(model, token, doubtful)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with on_usable_cores():
            following = asyncio.create_task(model.follow()) if follows else None
            yield
            if following:
                following.cancel()

    routes = [
        Route("/predict", partial(handlers.answer, ClassificationRequest), methods=["POST"]),
        Route("/v2", handlers.server_metadata),
        Route("/v2/health/live", _health),
        Route("/v2/health/ready", _health),
    ]
    for path in ("/v2/models/{model}", "/v2/models/{model}/versions/{version}"):
        routes += [
            Route(path, handlers.model_metadata),
            Route(f"{path}/ready", handlers.model_ready),
            Route(f"{path}/infer", partial(handlers.answer, InferenceRequest), methods=["POST"]),
        ]
    faults = dict.fromkeys([HTTPException, UnreadablePictureError, ValidationError], _refusal)
    return Starlette(routes=routes, exception_handlers=faults, lifespan=lifespan)


class _Handlers:
    def __init__(
        self, model: LiveModel, token: str | None, doubtful: DoubtfulPhotos | None
    ) -> None:
        self._model, self._token, self._doubtful = model, token, doubtful
        self._queue = RequestQueue()

    async def answer(self, format_: Format, request: Request) -> JSONResponse:
        self._predictor_for(request)  # to refuse it before its body is read
        with self._queue.place():
            body = await read_body(request)
            return await self._model.run(partial(self._answer, format_, request, body))

    def _answer(self, format_: Format, request: Request, body: bytes) -> JSONResponse:
        predictor, asked = self._predictor_for(request), format_(body, request.headers)
        for image in asked.images:
            check_pixels(image)
        predictions = predictor.predict(asked.images)
        if self._doubtful:
            for image, prediction in zip(asked.images, predictions, strict=True):
                self._doubtful.keep_if_doubtful(image, prediction)
        return JSONResponse(asked.response(predictor, predictions))

    async def server_metadata(self, request: Request) -> JSONResponse:
        check_access(request.headers, self._token)
        about = {"name": "birt-tui", "version": version("birt-tui")}
        return JSONResponse({**about, "extensions": ["binary_tensor_data"]})

    async def model_metadata(self, request: Request) -> JSONResponse:
        return JSONResponse(model_metadata(self._predictor_for(request)))

    async def model_ready(self, request: Request) -> JSONResponse:
        self._predictor_for(request)
        return JSONResponse({"name": self._model.name, "ready": True})

    def _predictor_for(self, request: Request) -> Predictor:
        """Refuses a request that may not ask, or that names another model or version."""
        check_access(request.headers, self._token)
        predictor = self._model.predictor
        served = {"model": self._model.name, "version": version_of(predictor)}
        if not request.path_params.items() <= served.items():
            message = "This server has only version {version} of the model {model}."
            raise HTTPException(404, message.format_map(served))
        return predictor


async def _health(_: Request) -> JSONResponse:
    return JSONResponse({"live": True, "ready": True})


async def _refusal(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the JSON"
        return JSONResponse({"error": f"Cannot read {where}: {first['msg']}"}, 400)
    return JSONResponse({"error": str(error)}, 400)
