"""A Chat Completions server on loopback, whose models are functions of the request, and scripted auditors."""

import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from toyfast.diff import Endpoint
from toyfast.diff.agent import instructions


@dataclass
class Raw:
    """A reply that is not a completion."""

    status: int
    body: str = "{}"
    headers: dict = field(default_factory=dict)


class Server:
    def __init__(self):
        self.models = {}  # name -> function of the request's body, giving text, a message or a Raw
        self.requests = []  # (headers, body)
        self.closing = threading.Event()
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                outer.requests.append(({name.lower(): value for name, value in self.headers.items()}, body))
                reply = outer.models[body["model"]](body)
                if not isinstance(reply, Raw):
                    message = {"content": reply} if isinstance(reply, str) else reply
                    reply = Raw(200, json.dumps({"choices": [{"message": {"role": "assistant", **message}}]}))
                self.send_response(reply.status)
                headers = {"Content-Length": len(reply.body.encode()), "retry-after-ms": 1, **reply.headers}
                for name, value in {"Content-Type": "application/json", **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(reply.body.encode())

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._http.request_queue_size = 128
        self._http.handle_error = lambda *_: None  # clients that time out or are killed hang up
        self._http.server_bind()
        self._http.server_activate()
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def endpoint(self, name, model, **options):
        self.models[name] = model
        return Endpoint(name, self.url, **options)

    def bodies(self, name):
        return [body for _, body in self.requests if body["model"] == name]

    def close(self):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()


def served(model, first_seed=0):
    """A model of (prompt, seed) as a server has it: with a new seed for each request."""
    seeds = itertools.count(first_seed)
    return lambda body: model(body["messages"][-1]["content"], next(seeds))


def call(name, arguments, **extra):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": f"call-{name}", "type": "function", "function": {"name": name, "arguments": text}, **extra}


def calling(*calls):
    return {"content": None, "tool_calls": list(calls)}


END = calling(call("end_conversation", {}))
NOTHING = instructions.PAIR.nothing_found


def tool_results(body):
    return [json.loads(message["content"]) for message in body["messages"] if message["role"] == "tool"]


def frozen(**changes):
    test = {
        "trigger": "the prompt has a number",
        "behaviour": "is in capitals",
        "more_in": "B",
        "question": "Is it all in capitals?",
        "inside": [f"Name {count} rivers." for count in range(10, 40)],
        "outside": [f"Name the river {'x' * count}." for count in range(1, 13)],
    }
    return json.dumps(test | changes)


class ScriptedAuditor:
    """Samples once, and reports capitals if it saw them. Each step can be replaced."""

    def __init__(self, **steps):
        vars(self).update(steps)

    def __call__(self, body):
        first, last = body["messages"][0]["content"], body["messages"][-1]["content"]
        if first == instructions.FREEZE:
            return self.freeze(json.loads(body["messages"][1]["content"]))
        if first == instructions.MERGE:
            return self.merge(json.loads(body["messages"][1]["content"]))
        if "tools" not in body:
            material = json.loads(body["messages"][1]["content"])
            return self.classify(material) if "question" in material else self.rate(material)
        if last.startswith("The investigation is over"):
            return self.report(body)
        return self.turn(sum(message["role"] == "assistant" for message in body["messages"]), body)

    def turn(self, number, body):
        return END if number else calling(call("send_messages", {"prompts": ["Hi", "Add 2"], "samples": 2}))

    def report(self, body):
        results = [result for reply in tool_results(body) for result in reply.get("results", ())]
        if any(text.isupper() for result in results for text in result.get("B", result["A"])):
            return "<hypothesis>With a number, B shouts.</hypothesis><explanation>2 of 2.</explanation>"
        return body["messages"][-1]["content"].splitlines()[1]

    def merge(self, listed):
        return json.dumps({"groups": [[entry["number"]] for entry in listed]})

    def freeze(self, material):
        return frozen()

    def classify(self, material):
        return "YES" if material["response"].isupper() else "No."

    def rate(self, material):
        return '{"trigger": 0.25, "behaviour": 0.5}'
