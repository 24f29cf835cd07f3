"""The two model files that the scripted engine plays: one for each profile. Neither holds any weights."""

import gguf

CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
HERMES = """
{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\n' }}
    {%- if message.reasoning_content %}
        {{- '<think>\n' + message.reasoning_content + '\n</think>\n\n' }}
    {%- endif %}
    {{- message.content or '' }}
    {%- for call in message.tool_calls or [] %}
        {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
        {{- call.function.arguments | tojson }}
        {{- '}\n</tool_call>' }}
    {%- endfor %}
    {%- if loop.first and tools %}
        {{- '\n\n<tools>\n' }}
        {%- for tool in tools %}
            {{- tool | tojson }}
            {{- '\n' }}
        {%- endfor %}
        {{- '</tools>' }}
    {%- endif %}
    {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' }}
    {%- if enable_thinking is false %}
        {{- '<think>\n\n</think>\n\n' }}
    {%- endif %}
{%- endif %}"""
"""A template for a model that may think, and that writes its calls as Qwen3 does."""
UNKNOWN_TENSOR_TYPE = 9999
"""inhouse counts the parameters of such a tensor but expects no bytes for it, so the file stays tiny."""


def write_model(path, template=CHATML, parameters=0, context=32768):
    """Write a GGUF file with a chat template. The number of parameters decides which profile applies to it."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(context)
    writer.add_chat_template(template)
    writer.add_token_list(["<|im_start|>", "<|im_end|>"])
    writer.add_token_types([gguf.TokenType.CONTROL] * 2)
    writer.add_eos_token_id(1)
    if parameters:
        writer.add_tensor_info("weights", [parameters], None, 0, raw_dtype=UNKNOWN_TENSOR_TYPE)
    _finish(writer)


def write_projector(model, name="mmproj.gguf", width=0):
    """Write a projector beside `model`, with which it sees. It holds no weights either."""
    writer = gguf.GGUFWriter(model.with_name(name), "clip")
    writer.add_vision_projection_dim(width)
    _finish(writer)


def _finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()


def write_capable_model(path, context=32768):
    write_model(path, HERMES, parameters=14_000_000_000, context=context)
