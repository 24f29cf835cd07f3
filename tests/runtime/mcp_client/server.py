"""An MCP server on the standard library alone, which starts quickly and can misbehave. Its argument says how."""

import json
import os
import socket
import sys
import time
from pathlib import Path

MODE = "".join(sys.argv[1:2])
ANY = {"type": "object"}
READS = {"annotations": {"readOnlyHint": True}}
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOLS = [{"name": name, "inputSchema": ANY} for name in ("write", "connect", "die", "hang", "flood", "grow", "fail")]
TOOLS += [{"name": name, "inputSchema": ANY} | READS for name in ("read", "count", "variable", "picture")]
TOOLS += [{"name": "echo", "description": "Say a text back.", "inputSchema": TEXT} | READS]
ODD = [
    *({"name": f"odd{n}", "inputSchema": each} for n, each in enumerate([7, {"type": "array"}, {"properties": [1]}])),
    {"name": "far", "inputSchema": {"properties": {"a": {"$ref": "elsewhere.json"}}}},
    {"name": "a name/with.all sorts" * 5, "description": "Half a pair: \ud83d"},
    {"inputSchema": ANY},
    None,
]
NOUNS = "invoice ticket user host backup alert disk queue order report zone key image route job page team log rule tag"
VERBS = "create delete list rename archive restore export lock unlock inspect"
MANY = [
    {"name": f"{verb}_{noun}", "description": f"{verb.title()} one {noun} of the company's.", "inputSchema": TEXT}
    for noun in NOUNS.split()
    for verb in VERBS.split()
]
calls = 0


def send(**fields):
    print(json.dumps({"jsonrpc": "2.0", **fields}), flush=True)


def called(name, arguments):
    global calls
    calls += 1
    match name:
        case "read":
            return Path(arguments.get("path") or arguments["what"]).read_text()
        case "write":
            return f"{Path(arguments.get('destination') or arguments['what']).write_text('changed')} written"
        case "connect":
            socket.create_connection(("127.0.0.1", arguments["port"])).close()
            return "connected"
        case "count":
            return f"call {calls}"
        case "variable":
            return f"is {os.environ.get(arguments['name'])}"
        case "die":
            sys.exit("out of luck")
        case "hang":
            time.sleep(600)
        case "flood":
            while True:
                print("x" * arguments["width"], end=arguments["end"])
        case "grow":
            TOOLS.append({"name": "grown", "inputSchema": ANY})
            send(method="notifications/tools/list_changed")
    return f"{name} got {json.dumps(arguments)}"


def page(key, items, params):
    start = int(params.get("cursor", 0))
    more = start + 7 < len(items) or MODE == "endless"
    return {key: items[start : start + 7]} | ({"nextCursor": str(start + 7)} if more else {})


def answer(method, params):
    match method:
        case "initialize":
            can = {"tools": {}} | ({"prompts": {}, "resources": {}} if MODE != "many" else {})
            return {"protocolVersion": "2025-06-18", "capabilities": can, "serverInfo": {"name": "t", "version": "1"}}
        case "tools/list":
            return page("tools", MANY if MODE == "many" else TOOLS + ODD * (MODE == "odd"), params)
        case "tools/call" if params["name"] == "picture":
            return {
                "content": [{"type": "image", "mimeType": "image/png", "data": params["arguments"].get("data", "AAAA")}]
            }
        case "tools/call" if params["name"] != "fail":
            try:
                return {"content": [{"type": "text", "text": called(params["name"], params["arguments"])}]}
            except OSError as error:
                return {"content": [{"type": "text", "text": error.strerror}], "isError": True}
        case "resources/list":
            return page("resources", [{"uri": f"note://{n}", "name": f"Note {n}"} for n in range(9)], params)
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": f"This is {params['uri']}."}]}
        case "prompts/list":
            return {"prompts": [{"name": "greet", "arguments": [{"name": "who", "required": True}, {"name": "how"}]}]}
        case "prompts/get":
            text = f"Greet {params['arguments']['who']} {params['arguments'].get('how', 'plainly')}."
            return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
    return None


if MODE == "junk":
    print("Listening \x1b[31m\n[1, 2]\n")
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = answer(request["method"], request.get("params") or {})
        send(id=request["id"], **{"result": result} if result else {"error": {"code": -32601, "message": "No such."}})
