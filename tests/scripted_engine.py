"""A program that stands in for llama-server and plays scripted replies. Its tokens are bytes.

Usage: scripted_engine.py FOLDER [llama-server's options]

It plays FOLDER/script.json, from the top whenever that is written anew, and adds each completion request to
FOLDER/requests.jsonl. It creates FOLDER/waiting when the script makes it hang, and FOLDER/left if the client then
leaves. Each start adds its options to FOLDER/loads.jsonl.
The probe of grammars, which is the first request, is neither scripted nor recorded. Nor is a request that only has a
prompt's fixed part read, so that its state can be saved. The saving itself then fails. Nor is the question
of a first load, which is answered wrongly if the script's loading is "babbling".

It sees if the model has a projector: see `write_projector`. An image is then `image_text` in the recorded prompt.
"""

import base64
import hashlib
import json
import os
import signal
import socketserver
import sys
import time
from http.server import BaseHTTPRequestHandler
from itertools import takewhile
from pathlib import Path

END_OF_TURN = 256
MEDIA_MARKER = "<__media__>"


def image_text(data):
    """Return the 72 tokens of an image, which hold the digest of its bytes."""
    return f"[image {hashlib.sha256(data).hexdigest()}]"


def with_images(prompt):
    """Return the tokens of a prompt that is a string with a marker for each of its images."""
    first, *rest = prompt["prompt_string"].split(MEDIA_MARKER)
    images = (image_text(base64.b64decode(data)) for data in prompt["multimodal_data"])
    return list((first + "".join(image + text for image, text in zip(images, rest, strict=True))).encode())


class Bytes:
    """The vocabulary, as llguidance wants it."""

    tokens = (*(bytes([value]) for value in range(256)), b"\xff<end>")
    eos_token_id = END_OF_TURN
    bos_token_id = None
    special_token_ids = (END_OF_TURN,)

    def __call__(self, data):
        return list(data)


def forbids(request, data, whole):
    """Return whether the request's grammar rules out `data` as a whole reply, or else as the start of one."""
    if "grammar" not in request:
        return False
    if request.get("grammar_lazy"):
        starts = [data.find(trigger["value"].encode()) for trigger in request["grammar_triggers"]]
        if max(starts) < 0:
            return False
        data = data[min(start for start in starts if start >= 0) :]
    from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper
    from llguidance.gbnf_to_lark import gbnf_to_lark

    grammar = LLMatcher.grammar_from_lark(gbnf_to_lark(request["grammar"]))
    matcher = LLMatcher(LLTokenizer(TokenizerWrapper(Bytes()), slices=[]), grammar, log_level=0)
    return not matcher.consume_tokens(list(data)) or (whole and not matcher.is_accepting())


def only_reads(request):
    """Return whether the request is for a prompt's fixed part, which ends before the assistant's turn begins."""
    prompt = bytes(request["prompt"])
    is_system_text = prompt.startswith(b"<|im_start|>system") and b"<|im_start|>assistant" not in prompt
    return request["n_predict"] == 1 and (is_system_text or prompt.endswith((b"<|im_start|>user\n", b"<|im_start|>")))


def is_aside(request):
    return b"[A question for the record." in bytes(request["prompt"])


def answer_aside(request, folder):
    """Return the first of the test's answers to questions aside that fits the grammar, or else an empty reply."""
    with (folder / "asides.jsonl").open("a") as record:
        print(json.dumps(bytes(request["prompt"]).decode()), file=record)
    answers = json.loads((folder / "answers.json").read_text())
    return next((text for text in map(json.dumps, answers) if not forbids(request, text.encode(), whole=True)), "")


def misbehave(how, folder, wait=signal.pause):
    if how == "die":
        print("scripted engine: out of memory", flush=True)
        os._exit(1)
    if how == "hang":
        (folder / "waiting").touch()
        wait()
        (folder / "left").touch()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        properties = {"default_generation_settings": {"n_ctx": self.server.context}, "media_marker": MEDIA_MARKER}
        self.answer(200, {"/health": {"status": "ok"}, "/props": properties, "/slots": []}[self.path])

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.startswith("/slots/"):
            self.answer(501, {"error": {"type": "not_supported_error"}})
        elif self.path == "/detokenize":
            self.answer(200, {"content": bytes(request["tokens"]).decode()})
        elif self.path.endswith("/input_tokens"):
            self.answer(200, {"input_tokens": 9 + len(image_text(b"")) * len(request["messages"][0]["content"])})
        else:
            {"/tokenize": self.tokenize, "/completion": self.complete}[self.path](request)

    def tokenize(self, request):
        tokens = list("".join(request["content"]).encode())
        pieces = [{"id": token, "piece": chr(token)} for token in tokens] if request.get("with_pieces") else None
        self.answer(200, {"tokens": pieces or tokens})

    def complete(self, request):
        server = self.server
        if isinstance(request["prompt"], dict):
            assert server.sees
            # Having only bytes for tokens, it gets even the template's added tokens with a separator in them.
            request["prompt"] = list(bytes(with_images(request["prompt"])).replace("\u2063".encode(), b""))
        prompt = bytes(request["prompt"])
        if server.script != (script := json.loads((server.folder / "script.json").read_text())):
            server.script = script
            server.replies = list(script["replies"])
        counts_on = prompt.endswith(b"1, 2, 3, 4, 5, 6, 7,")
        is_scripted = server.probed and not (only_reads(request) or is_aside(request) or counts_on)
        if is_scripted:
            reply = server.replies.pop(0) if server.replies else None
        elif is_aside(request):
            reply = {"text": answer_aside(request, server.folder), "then": "end"}
        elif counts_on:
            reply = {"text": "!!!!" if script["loading"] == "babbling" else " 8,", "then": "end"}
        elif server.probed:
            reply = {"text": "?", "then": "end"}
        else:
            reply = {"text": server.probe or request["grammar"].split('"')[1], "then": "end"}
        whole = reply["text"].encode() if reply else b""
        data = whole[: request["n_predict"]]
        refusal = ""
        if reply is None:
            refusal = "the script has no reply left"
        elif len(prompt) + len(data) > server.context:
            refusal = "the request overflows the context"
        elif (
            server.probed
            and not is_aside(request)
            and forbids(request, data, whole=data == whole and reply["then"] == "end")
        ):
            refusal = f"the grammar forbids {reply['text']!r}"
        if is_scripted:
            with (server.folder / "requests.jsonl").open("a") as record:
                print(json.dumps(request | {"prompt": prompt.decode(), "refusal": refusal}), file=record)
        server.probed = True
        if refusal:
            self.answer(500, {"error": {"type": "server_error", "message": refusal}})
            return
        cached = sum(1 for _ in takewhile(bool, map(int.__eq__, server.cache, prompt[:-1])))
        server.cache = prompt + data
        count = 0
        self.begin(200, "text/event-stream")

        def send(**event):
            counts = {"cache_n": cached, "prompt_n": len(prompt) - cached, "predicted_n": count}
            self.send(tokens_predicted=count, timings=counts | {"prompt_ms": 1, "predicted_ms": count}, **event)

        for done in (cached, (cached + len(prompt)) // 2) if request.get("return_progress") else ():
            progress = {"total": len(prompt), "cache": cached, "processed": done}
            send(content="", tokens=[0], stop=False, prompt_progress=progress)
        time.sleep(reply.get("silence", 0))
        for character in data.decode(errors="ignore"):
            count += len(character.encode())
            send(content=character, tokens=list(character.encode()), stop=False)
        misbehave(reply["then"], server.folder, self.rfile.read)
        if data == whole:
            count += 1
            send(content="<|im_end|>", tokens=[END_OF_TURN], stop=False)
        send(content="", tokens=[], stop=True, stop_type="eos" if data == whole else "limit")

    def begin(self, status, kind):
        self.send_response_only(status)
        self.send_header("Content-Type", kind)
        self.end_headers()

    def answer(self, status, body):
        self.begin(status, "application/json")
        self.wfile.write(json.dumps(body).encode())

    def send(self, **event):
        self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())


def main(folder, options):
    if "--list-devices" in options:
        print("Available devices:")
        return
    script = json.loads((folder / "script.json").read_text())
    with (folder / "loads.jsonl").open("a") as record:
        print(json.dumps(options), file=record)
    if script["loading"] == "old" and "--kv-unified-per-slot" in options:
        sys.exit("error: invalid argument: --kv-unified-per-slot")
    is_first = len((folder / "loads.jsonl").read_text().splitlines()) == 1
    misbehave("die" if script["loading"] == "die once" and is_first else script["loading"], folder)
    with socketserver.ThreadingUnixStreamServer(options[options.index("--host") + 1], Handler) as server:
        server.folder = folder
        server.script = None
        server.sees = "--mmproj" in options
        server.cache = b""
        server.probed = False
        server.probe = "3," if script["loading"] == "deaf" else ""
        slot_limit = int(options[options.index("--kv-unified-per-slot") + 1])
        server.context = slot_limit or int(options[options.index("--ctx-size") + 1])
        server.serve_forever()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
