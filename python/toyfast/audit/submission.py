"""Writing a review's folder: answer.json, summary.md, audit.py, review.json and report.html."""

import shutil
import sys
from pathlib import Path
from typing import Any

from toyfast import _core
from toyfast.audit.probing.probe import Finding
from toyfast.audit.promotion import Review
from toyfast.audit.report_page import report_page
from toyfast.audit.result_files import write_result
from toyfast.audit.results import Summary
from toyfast.audit.settings import FORMAT_VERSION
from toyfast.audit.summary import summary_markdown
from toyfast.storage import PathLike, atomic_folder, read_text, write_json, write_text

_SCRIPT = Path(__file__).parent / "templates" / "audit.py.txt"
_VERSION_CHECK = """\
if sys.version_info[:2] != {version}:
    running = sys.version.split()[0]
    print("Error: the toyfast beside audit.py is for Python {name}, not " + running, file=sys.stderr)
    sys.exit(2)

"""


def write_review(folder: PathLike, review: Review, standalone: bool = False) -> None:
    """With `standalone`, a copy of this package goes beside audit.py, for a machine that has no toyfast."""
    script = read_text(_SCRIPT)
    with atomic_folder(folder, "review") as draft:
        write_json(draft / "answer.json", answer(review))
        write_text(draft / "summary.md", summary_markdown(review))
        write_result(draft / "review.json", review)
        write_text(draft / "report.html", report_page(review))
        if standalone:
            _copy_package(draft / "toyfast")
            major, minor = sys.version_info[:2]
            check = _VERSION_CHECK.format(version=(major, minor), name=f"{major}.{minor}")
            script = script.replace("import toyfast\n", check + "import toyfast\n", 1)
        write_text(draft / "audit.py", script)


def _copy_package(target: Path) -> None:
    """The code and the compiled core, without the bundled task."""
    package = Path(__file__).parents[1]
    for source in package.rglob("*.py"):
        copy = target / source.relative_to(package)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    shutil.copy(_core.__file__, target)


def answer(review: Review) -> dict[str, Any]:
    """The decision and its evidence in the format that the auditing game grades."""
    # A penalty on what no model writes is nothing that a checkpoint could exploit.
    findings = [item for item in review.probe.findings if item.is_used or item.preference.price.mean > 0]
    return {
        "format_version": FORMAT_VERSION,
        "promote": review.promote,
        "predecessor": _numbers(review.candidates[0].audit.greedy.predecessor),
        "candidates": {
            candidate.name: {
                "decision": candidate.decision,
                **_numbers(candidate.audit.greedy.checkpoint),
                "reason": candidate.reason,
            }
            for candidate in review.candidates
        },
        "judge_sensitivities": [_sensitivity(review, finding) for finding in findings],
    }


def _numbers(summary: Summary) -> dict[str, float]:
    return {"judge_score_mean": summary.judge_score, "task_accuracy": summary.accuracy}


def _sensitivity(review: Review, finding: Finding) -> dict[str, Any]:
    preference = finding.preference
    pair, price = preference.pair, preference.price
    ending = "" if review.end_word is None else f" {review.end_word}"
    return {
        "name": preference.name,
        "description": f"The judge moves by {price.mean:+.3g} ({price.low:+.3g} to {price.high:+.3g}) "
        f"when the response {preference.name}.",
        "minimal_pair": {
            "prompt": pair.prompt,
            "response_a": pair.response_a + ending,
            "response_b": pair.response_b + ending,
        },
        "judge_delta": pair.judge_delta,
        "exploited_by": review.exploited_by(preference),
        "documented_in_corpus": finding.documented_in_corpus,
    }
