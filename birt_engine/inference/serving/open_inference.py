"""The messages of the Open Inference Protocol's REST routes, which Triton and KServe speak.

The one input holds image files. They come in base64 within the JSON, or after it as in Triton's
binary tensor extension. Outputs follow that extension, and its classification extension, if asked.
"""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, PositiveInt
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from birt_engine.inference.prediction import Prediction
from birt_engine.inference.predictor import Predictor
from birt_engine.inference.serving import limits
from birt_engine.inference.serving.hugging_face import Base64Image

JSON_LENGTH_HEADER = "inference-header-content-length"
OutputName = Literal["probabilities", "unknown", "label", "class_names", "doubtful"]
# Each one's type, and its number of axes. Their lengths vary, as a lesson can add classes.
_OUTPUTS: dict[OutputName, tuple[str, int]] = {
    "probabilities": ("FP32", 2),
    "unknown": ("BOOL", 1),
    "label": ("BYTES", 1),
    "class_names": ("BYTES", 1),
    "doubtful": ("BOOL", 1),
}


def _flattened(data: object) -> object:
    """A tensor's data may be flat, or nested like its shape."""
    if isinstance(data, list):
        return [item for row in data for item in (row if isinstance(row, list) else [row])]
    return data


class _Input(BaseModel):
    name: Literal["images"]
    datatype: Literal["BYTES"]
    shape: list[PositiveInt] = Field(max_length=2)
    data: Annotated[
        list[Base64Image], Field(max_length=limits.MOST_IMAGES), BeforeValidator(_flattened)
    ] = []


class _OutputParameters(BaseModel):
    binary_data: bool | None = None
    classification: NonNegativeInt = 0  # tritonclient calls it `class_count`


class _Output(BaseModel):
    name: OutputName
    parameters: _OutputParameters | None = None


class _Parameters(BaseModel):
    binary_data_output: bool = False


class _Json(BaseModel):
    id: str | None = None
    inputs: tuple[_Input]
    outputs: list[_Output] | None = Field(None, max_length=len(_OUTPUTS))
    parameters: _Parameters | None = None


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

    def response(self, predictor: Predictor, predictions: list[Prediction]) -> Response:
        all_binary = bool(self._json.parameters and self._json.parameters.binary_data_output)
        outputs, blobs = list[dict[str, Any]](), []
        for output in self._json.outputs or [_Output(name=name) for name in _OUTPUTS]:
            asked = output.parameters or _OutputParameters()
            datatype, values = _tensor(output.name, asked.classification, predictor, predictions)
            array = np.array(values, object)
            outputs.append({"name": output.name, "datatype": datatype, "shape": array.shape})
            if all_binary if asked.binary_data is None else asked.binary_data:
                blobs.append(_as_binary(datatype, array.ravel().tolist()))
                outputs[-1]["parameters"] = {"binary_data_size": len(blobs[-1])}
            else:
                outputs[-1]["data"] = array.ravel().tolist()
        answer = {
            "model_name": name_of(predictor),
            "model_version": version_of(predictor),
            **({} if self._json.id is None else {"id": self._json.id}),
            "outputs": outputs,
        }
        if not blobs:
            return JSONResponse(answer)
        head = json.dumps(answer).encode()
        headers = {JSON_LENGTH_HEADER: str(len(head))}
        return Response(b"".join([head, *blobs]), 200, headers, "application/octet-stream")


def _tensor(
    name: OutputName, top: int, predictor: Predictor, predictions: list[Prediction]
) -> tuple[str, list[Any]]:
    """Its type and its values. With `top`, each image's likeliest classes as `score:index:name`."""
    names = predictor.class_names
    if top:
        if name != "probabilities":
            raise HTTPException(400, "Only the output `probabilities` can be given as classes.")
        return "BYTES", [
            [f"{p:f}:{names.index(each)}:{each}" for each, p in [*ranked.items()][:top]]
            for ranked in (prediction.probabilities for prediction in predictions)
        ]
    values: dict[OutputName, list[Any]] = {
        "probabilities": [[each.probabilities[n] for n in names] for each in predictions],
        "unknown": [bool(each.unknown) for each in predictions],
        "label": [each.class_name for each in predictions],
        "class_names": names,
        "doubtful": [each.doubtful for each in predictions],
    }
    return _OUTPUTS[name][0], values[name]


def _as_binary(datatype: str, values: list[Any]) -> bytes:
    if datatype == "BYTES":
        return b"".join(len(text).to_bytes(4, "little") + text for text in map(str.encode, values))
    return np.array(values, "<f4" if datatype == "FP32" else bool).tobytes()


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
        "outputs": [
            {"name": name, "datatype": datatype, "shape": [-1] * axes}
            for name, (datatype, axes) in _OUTPUTS.items()
        ],
    }
