"""Small chat templates, one for each kind of form that can be derived. No real model has them."""

import re
from pathlib import Path

from inhouse.models.metadata.gguf_file import ModelFile
from inhouse.serving.dialects import dialect_of
from inhouse.serving.templates.template import ChatTemplate

TOOLS = "{% if tools %}<|tools|>{{ tools | tojson }}<|stop|>{% endif %}"
RESULT = "<|result|>{{ m.content }}<|stop|>"
ARGUMENTS = "{{ f.arguments | tojson }}"
RAW = "{{ value if value is string else value | tojson }}"


def template(reply, tools=TOOLS, result=RESULT):
    """`reply` renders the assistant's message `m`."""
    return (
        tools + "{% for m in messages %}"
        "{% if m.role == 'assistant' %}<|model|>" + reply + "<|stop|>"
        "{% elif m.role == 'tool' %}" + result + "{% else %}<|human|>{{ m.content }}<|stop|>{% endif %}"
        "{% endfor %}<|model|>"
    )


def each_call(call, before="", after=""):
    """`call` renders the call `c`, whose function is `f`."""
    loop = "{% for c in m.tool_calls %}{% set f = c.function %}" + call + "{% endfor %}"
    return "{% if m.tool_calls %}" + before + loop + after + "{% endif %}"


def with_calls(call, before="", after="", **parts):
    return template("{{ m.content }}" + each_call(call, before, after), **parts)


def each_argument(argument):
    return "{% for key, value in f.arguments.items() %}" + argument + "{% endfor %}"


OBJECT = '{"name": "{{ f.name }}", "arguments": ' + ARGUMENTS + "}"
TEMPLATES = {
    "an object in tags": with_calls("<do>\n" + OBJECT + "\n</do>"),
    "a list with ids": with_calls(
        '{"tool": "{{ f.name }}", "input": ' + ARGUMENTS + ', "id": "{{ c.id }}"}{{ ", " if not loop.last }}',
        before="[RUN][",
        after="]",
    ),
    "a name before JSON": with_calls("<|do|>{{ f.name }}<|with|>" + ARGUMENTS, "<|calls|>", "<|done|>"),
    "arguments as text": with_calls("<|do|>{{ f.name + '<|with|>' + f.arguments }}<|done|>"),
    "only an id": with_calls(
        "<|do|>{{ c.id }}<|with|>" + ARGUMENTS + "<|done|>", result="<|result|>{{ m.tool_call_id }} {{ m.content }}"
    ),
    "no tools shown": with_calls("<|do|>{{ f.name }}<|with|>" + ARGUMENTS + "<|done|>", tools=""),
    "no tag": with_calls("{{ raise_exception('One call') if not loop.first }}" + OBJECT),
    "arguments in tags": with_calls(
        "<do>\n<tool={{ f.name }}>\n" + each_argument("<set={{ key }}>\n" + RAW + "\n</set>\n") + "</do>"
    ),
    "values in Python's notation": with_calls(
        "<do>{{ f.name }}" + each_argument("<key>{{ key }}</key><value>{{ value }}</value>") + "</do>"
    ),
    "labelled values": with_calls(
        '<do tool="{{ f.name }}">'
        + each_argument('<set key="{{ key }}" raw="{{ "yes" if value is string else "no" }}">' + RAW + "</set>")
        + "</do>",
        "<calls>",
        "</calls>",
    ),
    "messages with headers": template(
        "{% if m.reasoning_content %}<|muse|>{{ m.reasoning_content }}<|next|><|model|>{% endif %}"
        "{% if not m.tool_calls %}<|say|>{{ m.content }}<|next|>{% endif %}"
        + each_call("{{ '<|model|>' if not loop.first }}{{ f.name }}<|do|>" + OBJECT + "<|next|>")
    ),
    "only an instruction": template(
        "{{ m.content }}",
        tools="{% if tools %}{{ tools }} Write: <do>\n" + '{"name": NAME, "arguments": OBJECT}\n</do>{% endif %}',
    ),
}


def model_file(source):
    tokens = (*dict.fromkeys(re.findall(r"<\|\w+\|>|</?do>", source)), "<tool_response>", "</tool_response>")
    return ModelFile(Path("own.gguf"), 0, 0, source, tokens, "", "<|stop|>", adds_bos=False)


def dialect_for(name):
    return dialect_of(ChatTemplate(model_file(TEMPLATES[name])))
