"""A report as data, with every metric at full precision: CSV and JSON."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from birt_engine.common.text import printable
from birt_engine.runs.summary import headline_variant
from birt_engine.studies.reports.measures import HEADINGS, own_measures
from birt_engine.studies.reports.rows import Difference, Report, Row, paired_difference


def to_json(report: Report) -> str:
    keys = _all_measures(report)
    rows = [
        {"label": row.label, "title": row.title, "settings": row.settings}
        | _figures(row, report, keys)
        | {"chain": [link.model_dump() for link in row.example.chain]}
        for row in report.rows
    ]
    everything = {"rows": rows, "warnings": report.warnings, "notes": report.notes}
    return json.dumps(everything, indent=2, allow_nan=False) + "\n"


def to_csv(report: Report) -> str:
    """CSV has no comments, so every row carries the report's warnings and notes."""
    keys = _all_measures(report)
    remarks = {"warnings": " ".join(report.warnings), "notes": " ".join(report.notes)}
    return csv_text(
        [
            {"label": row.label}
            | row.settings
            | _figures(row, report, keys)
            | {"title": row.title}
            | remarks
            for row in report.rows
        ]
    )


def _all_measures(report: Report) -> list[str]:
    return [*HEADINGS, *own_measures(report.summaries)]


def _figures(row: Row, report: Report, keys: Sequence[str]) -> dict[str, Any]:
    figures: dict[str, Any] = {"id": row.example.id, "status": row.example.status}
    if report.by_seeds:
        figures = {"n": len(row.counted), "seeds": row.seeds, "runs": [s.id for s in row.summaries]}
    for key in keys:
        mean, std = row.estimate(key) or (None, None)
        figures |= {f"{key}_mean": mean, f"{key}_std": std} if report.by_seeds else {key: mean}
    sources = filter(None, (summary.method_source for summary in row.summaries))
    figures |= {
        "buffer_bytes": row.buffer_bytes,
        "buffer_rows": row.buffer_rows,
        "state_bytes": row.state_bytes,
        "finetuned": headline_variant(row.example.preset).finetuned,
        "used_images_beyond_memory": row.example.used_images_beyond_memory,
        "evaluated_on": row.example.evaluated_on,
        "taught_from": row.example.taught_from,
        "method_digests": sorted({d for s in sources for d in s.digests}),
    }
    if report.by_seeds:
        figures |= {f"{key}_values": row.values(key) for key in keys}
    if reference := report.reference:
        figures["against"] = reference.label
        for key in keys:
            found = Difference(0) if row is reference else paired_difference(row, reference, key)
            figures |= {f"{key}_difference_{part}": v for part, v in found._asdict().items()}
    return figures


def csv_text(records: Sequence[Mapping[str, Any]]) -> str:
    """With a column for every name in any record."""
    names = dict.fromkeys(name for record in records for name in record)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(record.get(name)) for name in names] for record in records)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, bool | list):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@"))  # a spreadsheet would run it
    return ("'" if is_formula else "") + printable(value)
