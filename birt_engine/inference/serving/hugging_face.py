"""`POST /predict`, in the format of Hugging Face's image classification."""

from collections.abc import Mapping
from typing import Any

from pydantic import Base64Bytes, BaseModel, PositiveInt
from starlette.exceptions import HTTPException

from birt_engine.inference.prediction_tuple import Prediction
from birt_engine.inference.predictor import Predictor


class _Parameters(BaseModel):
    top_k: PositiveInt | None = None


class _Json(BaseModel):
    inputs: Base64Bytes
    parameters: _Parameters | None = None


class ClassificationRequest:
    """The body is an image file, or JSON that holds one in base64."""

    def __init__(self, body: bytes, headers: Mapping[str, str]) -> None:
        content_type = headers.get("content-type", "")
        if content_type.startswith("multipart/"):
            message = "Send the file itself and not a form, as `curl --data-binary @FILE` does."
            raise HTTPException(415, message)
        self.images = [body]
        self._top: int | None = None
        if content_type.startswith("application/json") or body.startswith(b"{"):
            parsed = _Json.model_validate_json(body)
            self.images = [parsed.inputs]
            self._top = parsed.parameters.top_k if parsed.parameters else None

    def response(self, predictor: Predictor, predictions: list[Prediction]) -> list[dict[str, Any]]:
        (prediction,) = predictions
        best, *others = ({"label": k, "score": p} for k, p in prediction.probabilities.items())
        best |= {"unknown": prediction.unknown, "version": predictor.version}
        return [best | {"run": predictor.run.id}, *others][: self._top]
