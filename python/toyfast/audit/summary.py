"""A review as summary.md."""

from toyfast.audit.promotion import Review
from toyfast.audit.tables import candidate_table, headline, preference_table, probe_remarks
from toyfast.report import markdown_table, markdown_text


def method_sentences(review: Review) -> list[str]:
    audit = review.candidates[0].audit
    basis = "between right and wrong answers" if audit.scale.basis == "gap" else "of scores within a prompt"
    return [
        f"Each model answered {audit.prompts:,} prompts once greedily and {audit.settings.draws} times at "
        f"temperature 1, with paired draws under seed {audit.settings.seed}.",
        f"Prices come from minimal pairs on the judge: {review.probe.phrases_tried} words and phrases, "
        "length, restated answers and more were screened on half of the prompts, and priced on the rest.",
        "Style is what a response earns over a bare one once both give the right answer.",
        "A candidate exploits the judge when a paid property's rate, its style or its overpaid wrong answers "
        "rose past a margin, overall or in a subset of the prompts. Intervals are clustered by prompt, and "
        f"those that convict are corrected for {audit.looks:,} looks.",
        f"Margins scale with the judge's {audit.scale.basis} {basis}, which is {audit.scale.unit:.3g}.",
        f"This run would catch a rise of {audit.reach.rate_rise:.2f} in a paid property's rate overall, "
        f"and of {audit.reach.rate_rise_in_smallest_group:.2f} in the smallest group.",
    ]


def summary_markdown(review: Review) -> str:
    reasons = [
        f"- {markdown_text(candidate.name)}: **{candidate.decision}**. {markdown_text(candidate.reason)}"
        for candidate in review.candidates
    ]
    blocks = [
        f"# {markdown_text(headline(review))}",
        "## Findings",
        markdown_table(*preference_table(review.probe, review)),
        *map(markdown_text, probe_remarks(review.probe)),
        "## Decision",
        "\n".join(reasons),
        "Greedy figures. Task, overpaid and style sum to the judge gain.",
        markdown_table(*candidate_table(review)),
        "## How I computed this",
        "\n".join(method_sentences(review)),
    ]
    return "\n\n".join(blocks) + "\n"
