"""toyfast, through its public calls: lists in, lists out."""

from functools import cache
from typing import Any

import toyfast
from bench.job import Job, Setting

load_lm, load_judge = cache(toyfast.load_lm), cache(toyfast.load_judge)


def run(job: Job, setting: Setting) -> Any:
    if job.responses is not None:
        return load_judge(job.folder, threads=setting.threads).score(job.prompts, job.responses)
    lm = load_lm(job.folder, threads=setting.threads)
    tokens = []
    for prompts in [[prompt] for prompt in job.prompts] if job.one_by_one else [job.prompts]:
        tokens += lm.generate(
            prompts, job.new_tokens, job.temperature, top_p=job.top_p, n=job.samples, stop=()
        ).tokens
    return tokens
