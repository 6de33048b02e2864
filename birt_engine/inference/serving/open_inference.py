"""The messages of the Open Inference Protocol's REST routes, which Triton and KServe speak.

The one input holds image files. They come in base64 within the JSON, or after it as in Triton's
binary tensor extension. Outputs are always JSON, which those clients read either way.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import Base64Bytes, BaseModel, Field, PositiveInt
from starlette.exceptions import HTTPException

from birt_engine.inference.prediction_tuple import Prediction
from birt_engine.inference.predictor import Predictor
from birt_engine.inference.serving import limits

JSON_LENGTH_HEADER = "inference-header-content-length"
# Each has as many rows as there are images, or classes. A lesson can change the number of classes.
_OUTPUTS = {
    "probabilities": ("FP32", ["images", "classes"]),
    "unknown": ("BOOL", ["images"]),
    "label": ("BYTES", ["images"]),
    "class_names": ("BYTES", ["classes"]),
}


class _Input(BaseModel):
    name: Literal["images"]
    datatype: Literal["BYTES"]
    shape: list[PositiveInt] = Field(max_length=2)
    data: list[Base64Bytes] = Field([], max_length=limits.MOST_IMAGES)


class _Output(BaseModel):
    name: Literal["probabilities", "unknown", "label", "class_names"]


class _Json(BaseModel):
    id: str | None = None
    inputs: tuple[_Input]
    outputs: list[_Output] | None = Field(None, max_length=len(_OUTPUTS))


class InferenceRequest:
    def __init__(self, body: bytes, headers: Mapping[str, str]) -> None:
        length = headers.get(JSON_LENGTH_HEADER, str(len(body)))
        if not length.isdecimal() or len(length) > 9:
            raise HTTPException(400, f"The header {JSON_LENGTH_HEADER} is not a number of bytes.")
        self._json = _Json.model_validate_json(body[: int(length)])
        (tensor,) = self._json.inputs
        if (count := math.prod(tensor.shape)) > limits.MOST_IMAGES:
            raise HTTPException(413, f"A request takes at most {limits.MOST_IMAGES} images.")
        self.images = tensor.data or list(_binary_elements(body[int(length) :], count))
        if len(self.images) != count:
            message = f"The input has the shape {tensor.shape}, but {len(self.images)} images."
            raise HTTPException(400, message)

    def response(self, predictor: Predictor, predictions: list[Prediction]) -> dict[str, Any]:
        names = predictor.class_names
        sizes = {"images": len(predictions), "classes": len(names)}
        data = {
            "probabilities": [each.probabilities[name] for each in predictions for name in names],
            "unknown": [bool(each.unknown) for each in predictions],
            "label": [next(iter(each.probabilities)) for each in predictions],
            "class_names": names,
        }
        asked: list[str] = [output.name for output in self._json.outputs or []]
        wanted = asked or list(_OUTPUTS)
        return {
            "model_name": name_of(predictor),
            "model_version": version_of(predictor),
            **({} if self._json.id is None else {"id": self._json.id}),
            "outputs": [_described(name, sizes) | {"data": data[name]} for name in wanted],
        }


def _binary_elements(data: bytes, count: int) -> Iterator[bytes]:
    """Each follows its length, which takes four bytes."""
    end = 0
    for _ in range(count):
        start = end + 4
        if (end := start + int.from_bytes(data[end:start], "little")) > len(data):
            return
        yield data[start:end]
    if end < len(data):
        raise HTTPException(400, "The body holds more than the input's shape says.")


def name_of(predictor: Predictor) -> str:
    return predictor.run.record.model or predictor.run.id


def version_of(predictor: Predictor) -> str:
    """A run that belongs to no model is its own version 1."""
    return str(predictor.version or 1)


def model_metadata(predictor: Predictor) -> dict[str, Any]:
    return {
        "name": name_of(predictor),
        "versions": [version_of(predictor)],
        "platform": "birt-tui",
        "inputs": [{"name": "images", "datatype": "BYTES", "shape": [-1]}],
        "outputs": [_described(name, {}) for name in _OUTPUTS],
    }


def _described(output: str, sizes: Mapping[str, int]) -> dict[str, Any]:
    datatype, axes = _OUTPUTS[output]
    return {"name": output, "datatype": datatype, "shape": [sizes.get(axis, -1) for axis in axes]}
