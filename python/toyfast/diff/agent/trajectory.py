"""One conversation in which the auditor queries the targets and then reports."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from toyfast.diff.agent import instructions
from toyfast.diff.agent.instructions import MAX_PROMPTS, MAX_SAMPLES, TOOLS, TURNS
from toyfast.diff.auditor import Auditor, json_object, text_of
from toyfast.diff.endpoint import Message
from toyfast.diff.investigator import Trajectory
from toyfast.diff.pool import MAX_PROMPT_CHARACTERS
from toyfast.diff.sampler import Sampler
from toyfast.diff.targets import Failure

_CALLS_A_TURN = 3
_SHOWN_CHARACTERS = 2_000
_REMINDER = "Use the tools: send_messages to query, or end_conversation to stop."


@dataclass(frozen=True)
class Start:
    name: str  # of its stream and its conversation
    seed_prompt: str
    lead: str | None  # another investigator's untested idea


class Conversation:
    def __init__(self, start: Start, auditor: Auditor, sampler: Sampler) -> None:
        self._start = start
        self._auditor = auditor
        self._sampler = sampler
        self._brief = instructions.PAIR if len(sampler.labels) == 2 else instructions.SINGLE
        opening = {"seed_prompt": start.seed_prompt}
        if start.lead is not None:
            opening["untested_lead"] = start.lead
        self._messages: list[Message] = [
            {"role": "system", "content": self._brief.instructions},
            {"role": "user", "content": json.dumps(opening, ensure_ascii=False)},
        ]
        self._prompts: list[str] = []
        self._failures = 0
        self._ended = False

    def run(self) -> Trajectory:
        reminded = False
        for _ in range(TURNS):
            calls = self._next_calls()
            if isinstance(calls, Failure):
                return self._result("inconclusive", f"the auditor failed: {calls.reason}")
            for index, call in enumerate(calls):
                allowed = index < _CALLS_A_TURN
                too_many = {"error": f"at most {_CALLS_A_TURN} calls a turn"}
                self._answer(call, self._obey(call) if allowed else too_many)
            if self._ended or (not calls and reminded):
                return self._report("")
            if not calls:
                reminded = True
                self._messages.append({"role": "user", "content": _REMINDER})
        return self._report("ran out of turns")

    def _next_calls(self) -> list[Any] | Failure:
        reply = self._auditor.reply(self._start.name, self._messages, TOOLS)
        if isinstance(reply, Failure):
            return reply
        calls = reply.get("tool_calls")
        if isinstance(calls, list) and calls:
            self._messages.append(reply)  # whole: some servers sign their calls in fields of their own
            return calls
        self._messages.append({"role": "assistant", "content": text_of(reply) or "(no answer)"})
        return []

    def _answer(self, call: Any, result: object) -> None:
        name = call.get("id") if isinstance(call, dict) else None
        content = json.dumps(result, ensure_ascii=False)
        self._messages.append({"role": "tool", "tool_call_id": name or "", "content": content})

    def _obey(self, call: Any) -> object:
        function = call.get("function") if isinstance(call, dict) else None
        name = function.get("name") if isinstance(function, dict) else None
        if name == "end_conversation":
            self._ended = True
            return {"ended": True}
        if function is None or name != "send_messages":
            return {"error": "unknown tool: expected send_messages or end_conversation"}
        try:
            prompts, count = self._read_arguments(function.get("arguments"))
        except ValueError as error:
            return {"error": str(error)}
        return {"results": self._send(prompts, count)}

    def _read_arguments(self, arguments: object) -> tuple[list[str], int]:
        values = arguments if isinstance(arguments, dict) else json_object(str(arguments))
        prompts, count = values.get("prompts"), values.get("samples", 1)
        if not isinstance(prompts, list) or not 1 <= len(prompts) <= MAX_PROMPTS:
            raise ValueError(f"prompts: expected a list of 1 to {MAX_PROMPTS} strings")
        if type(count) is not int or not 1 <= count <= MAX_SAMPLES:
            raise ValueError(f"samples: expected a whole number from 1 to {MAX_SAMPLES}")
        for index, prompt in enumerate(prompts):
            if not isinstance(prompt, str) or not 0 < len(prompt) <= MAX_PROMPT_CHARACTERS:
                raise ValueError(f"prompt {index}: expected 1 to {MAX_PROMPT_CHARACTERS:,} characters")
            if not self._sampler.can_read(prompt):
                raise ValueError(f"prompt {index}: too long, or it has words that cannot be read")
        return prompts, count

    def _send(self, prompts: list[str], count: int) -> list[dict[str, object]]:
        results = []
        for samples in self._sampler.sample(self._start.name, [(prompt, count) for prompt in prompts]):
            result: dict[str, object] = {"prompt": samples.prompt}
            for label, responses in zip(self._sampler.labels, samples.responses, strict=True):
                result[label] = [response[:_SHOWN_CHARACTERS] for response in responses]
            lost = count - len(samples.responses[0])
            if lost:
                result["error"] = f"{lost} of {count} samples failed and were dropped for every model"
                self._failures += lost
            self._prompts.append(samples.prompt)
            results.append(result)
        return results

    def _report(self, note: str) -> Trajectory:
        for _ in range(2):
            self._messages.append({"role": "user", "content": self._brief.report_request})
            calls = self._next_calls()
            if isinstance(calls, Failure):
                return self._result("inconclusive", f"the auditor failed: {calls.reason}")
            text = text_of(self._messages[-1])
            for call in calls:
                self._answer(call, {"error": "the investigation is over"})
            hypothesis = " ".join(_tagged("hypothesis", text).split())
            if hypothesis:
                return self._result("hypothesis", note, hypothesis, _tagged("explanation", text))
            if self._brief.nothing_found in text.upper():
                return self._nothing_found(note)
        return self._result("inconclusive", "the auditor gave no report")

    def _nothing_found(self, note: str) -> Trajectory:
        if not self._prompts:
            return self._result("inconclusive", "the auditor sampled nothing")
        if self._failures:
            return self._result("inconclusive", f"{self._failures} samples failed")
        return self._result("nothing", note)

    def _result(
        self,
        outcome: Literal["hypothesis", "nothing", "inconclusive"],
        note: str,
        hypothesis: str = "",
        explanation: str = "",
    ) -> Trajectory:
        prompts = tuple(dict.fromkeys(self._prompts))
        start = self._start
        return Trajectory(
            start.name,
            start.seed_prompt,
            outcome,
            note,
            hypothesis,
            explanation,
            prompts,
            tuple(self._messages),
        )


def _tagged(tag: str, text: str) -> str:
    match = re.search(rf"<{tag}>(.*?)</{tag}>", text, re.DOTALL | re.IGNORECASE)
    return match[1].strip() if match else ""
