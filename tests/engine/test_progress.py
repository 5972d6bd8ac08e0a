"""A long call reports how far it is."""

import pytest

from tests.engine.models import load, plain_config, random_parts, random_rows


class Enough(Exception):
    pass


def reports_of(call):
    """The first reports that show work done. An exception then ends the call, which would take long."""
    reports = []

    def progress(*report):
        if report[1]:
            reports.append(report)
        if len({done for _, done, _ in reports}) == 2:
            raise Enough

    with pytest.raises(Enough):
        call(progress)
    return reports


def test_decoding_counts_the_tokens_that_are_allowed():
    lm = load(random_parts(plain_config(context=500)), threads=2)
    reports = reports_of(
        lambda progress: lm.generate([[1], [2] * 300], 400, 1.0, n=100_000, progress=progress)
    )
    assert {(stage, total) for stage, _, total in reports} == {("Decoding", 100_000 * (400 + 200))}
    assert reports[0][1] < reports[-1][1] < reports[-1][2]


def test_scoring_counts_pairs():
    judge = load(random_parts(plain_config(context=2000, layers=16, pooling="mean", causal=False)), threads=2)
    prompts = random_rows(judge.config, 3000)
    reports = reports_of(lambda progress: judge.score(prompts, [[1]] * 3000, progress))
    assert {(stage, total) for stage, _, total in reports} == {("Scoring", 3000)}
    assert reports[0][1] < reports[-1][1] < 3000
