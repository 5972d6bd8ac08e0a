"""The files that a finished diff leaves: diff.json, transcripts.jsonl and report.html."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from toyfast.diff.chat import prompt_to_json
from toyfast.diff.hypothesis import ANY_PROMPT
from toyfast.diff.result import Diff
from toyfast.diff.sampler import SIDES, Samples
from toyfast.report import render_page
from toyfast.storage import atomic_file, write_json, write_text


def write_results(folder: Path, result: Diff, history: Mapping[str, Sequence[Samples]]) -> None:
    with atomic_file(folder / "transcripts.jsonl") as draft, draft.open("w", newline="") as file:
        file.writelines(json.dumps(record) + "\n" for record in _transcripts(result, history))
    page = render_page(Path(__file__).with_name("report.html"), result=result, any_prompt=ANY_PROMPT)
    write_text(folder / "report.html", page)
    write_json(folder / "diff.json", result.to_json())


def _transcripts(result: Diff, history: Mapping[str, Sequence[Samples]]) -> Iterator[dict[str, object]]:
    for trajectory in result.trajectories:
        yield {
            "type": "trajectory",
            "stream": trajectory.name,
            "outcome": trajectory.outcome,
            "messages": trajectory.messages,
        }
    for stream in sorted(history):
        for samples in history[stream]:
            responses = dict(zip(SIDES, samples.responses, strict=False))
            failures = dict(zip(SIDES, samples.failures, strict=False))
            yield {
                "type": "samples",
                "stream": stream,
                "prompt": prompt_to_json(samples.prompt),
                **responses,
                "failures": failures,
            }
