"""`POST /predict`, in the format of Hugging Face's image classification."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Base64Bytes, BaseModel, BeforeValidator, PositiveInt
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from birt_engine.inference.prediction import Prediction
from birt_engine.inference.predictor import Predictor


def _without_uri_prefix(text: object) -> object:
    """Browsers write base64 as a data URI, such as `data:image/png;base64,iVBOR...`."""
    return re.sub(r"^data:[^,]*,", "", text) if isinstance(text, str) else text


Base64Image = Annotated[Base64Bytes, BeforeValidator(_without_uri_prefix)]


class _Parameters(BaseModel):
    top_k: PositiveInt | None = None


class _Json(BaseModel):
    inputs: Base64Image
    parameters: _Parameters | None = None


class ClassificationRequest:
    """The body is an image file, a data URI, or JSON that holds an image in base64."""

    def __init__(self, body: bytes, headers: Mapping[str, str]) -> None:
        content_type = headers.get("content-type", "")
        if content_type.startswith("multipart/"):
            message = "Send the file itself and not a form, as `curl --data-binary @FILE` does."
            raise HTTPException(415, message)
        self.images = [body]
        self._top: int | None = None
        if body.startswith(b"data:"):
            self.images = [_Json.model_validate({"inputs": body.decode("latin-1")}).inputs]
        elif content_type.startswith("application/json") or body.startswith(b"{"):
            parsed = _Json.model_validate_json(body)
            self.images = [parsed.inputs]
            self._top = parsed.parameters.top_k if parsed.parameters else None

    def response(self, predictor: Predictor, predictions: list[Prediction]) -> Response:
        (prediction,) = predictions
        classes: list[dict[str, Any]] = [
            {"label": name, "score": score} for name, score in prediction.probabilities.items()
        ]
        classes[0] |= {"unknown": prediction.unknown, "doubtful": prediction.doubtful}
        classes[0] |= {"version": predictor.version, "run": predictor.run.id}
        return JSONResponse(classes[: self._top])
