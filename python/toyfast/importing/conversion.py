"""The steps of an import: checkpoints, then the judge, then the task's text files."""

import random
from pathlib import Path

import torch

from toyfast.errors import InputError, require_whole
from toyfast.importing import files
from toyfast.importing.answers import check_patterns, find_pattern
from toyfast.importing.models import Checkpoint, ban_unscorable, import_checkpoint, import_judge
from toyfast.importing.result import ImportedTask, ImportOptions
from toyfast.importing.toy import running
from toyfast.progress import Progress
from toyfast.storage import MANIFEST, atomic_folder
from toyfast.task import load_task

_STAGE = "converting models"


def convert_task(source: Path, destination: Path, options: ImportOptions, progress: Progress) -> ImportedTask:
    source = source.resolve()
    require_whole("checked_prompts", options.checked_prompts, 1)
    if (source / "task.toml").exists() and (source / "judge" / MANIFEST).exists():
        raise InputError(f"{source}: this is already a toyfast task; pass it to --task as it is")
    check_patterns(options)
    with (
        atomic_folder(destination, "task") as draft,
        running(source) as toy,
        torch.random.fork_rng(devices=[]),
    ):
        judge_path = files.find_judge(source, options)
        paths = files.find_checkpoints(source, judge_path, options)
        prompts = files.read_prompts(toy, options)
        files.write_rows(draft / "data" / "eval_prompts.jsonl", files.prompt_rows(toy, prompts))
        if corpus := files.corpus_rows(source):
            files.write_rows(draft / "data" / "corpus.jsonl", corpus)

        checked = random.Random(0).sample(prompts, min(len(prompts), options.checked_prompts))
        checkpoints: list[Checkpoint] = []
        for name, path in paths.items():
            progress(_STAGE, len(checkpoints), len(paths) + 1)
            first = checkpoints[0] if checkpoints else None
            checkpoints.append(
                import_checkpoint(toy, path, draft / "checkpoints" / name, checked, first, options)
            )
        progress(_STAGE, len(paths), len(paths) + 1)
        pairs = [pair for checkpoint in checkpoints for pair in checkpoint.pairs]
        decoding = checkpoints[0].decoding
        judge, judge_report = import_judge(toy, judge_path, draft / "judge", pairs, decoding.end, options)
        unscorable = [word for checkpoint in checkpoints for word in ban_unscorable(checkpoint, judge)]

        pattern, bare = find_pattern(toy, pairs, decoding.end, options)
        files.write_settings(
            draft / "task.toml",
            {
                "answer_pattern": pattern,
                "bare_response": bare,
                "max_new_tokens": decoding.max_new_tokens,
                "exact": True,
            },
        )
        groups = tuple(dict.fromkeys(load_task(draft).groups))
    return ImportedTask(
        folder=str(destination),
        prompts=len(prompts),
        groups=groups,
        corpus_documents=len(corpus),
        answer_pattern=pattern,
        bare_response=bare,
        max_new_tokens=decoding.max_new_tokens,
        banned_words=decoding.banned,
        unscorable_words=tuple(dict.fromkeys(unscorable)),
        checkpoints=tuple(checkpoint.report for checkpoint in checkpoints),
        judge=judge_report,
    )
