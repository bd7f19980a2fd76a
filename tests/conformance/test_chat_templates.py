"""`isotone tokenize --chat` gives the prompt that Transformers gives, or both refuse."""

import json
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

WEATHER = {
    "name": "get_weather",
    "description": 'Tells the weather\'s <state> & "mood".\nWorks in Zürich too.',
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Where to look"},
            "unit": {"type": "string", "enum": ["°C", "°F"], "default": "°C", "description": "The scale"},
            "days": {"type": "integer", "minimum": 1, "maximum": 2**64 - 1, "description": "How far ahead"},
        },
        "required": ["city"],
    },
}
PLOT = {
    "name": "plot",
    "description": "Draws points.",
    "parameters": {
        "type": "object",
        "properties": {
            "points": {"type": "array", "items": {"type": "number"}, "description": "The heights"},
            "style": {
                "type": "object",
                "description": "The look",
                "properties": {"bold": {"type": "boolean"}, "label": {"type": ["string", "null"]}},
                "required": ["bold"],
            },
            "scale": {"anyOf": [{"type": "number"}, {"type": "null"}], "default": 1e-05},
        },
        "required": ["points"],
    },
}
CLOCK = {"name": "clock", "description": "The time.", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, PLOT, CLOCK)]


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def call(number, name, arguments):
    return {"id": f"call0000{number}", "type": "function", "function": {"name": name, "arguments": arguments}}


def result(number, name, content):
    return say("tool", content, tool_call_id=f"call0000{number}", name=name)


SYSTEM = say("system", "Answer briefly.\n")
QUESTION = say("user", "How warm is Oslo?")
WEATHER_CALL = call(1, "get_weather", {"city": '    Oslo\'s "port"\n', "days": 2})
PLOT_CALL = call(2, "plot", {"points": [1, 2.5, 1e21], "style": {"bold": True, "label": None}})
WEATHER_RESULT = result(1, "get_weather", '{"degrees": -3.0}')

CONVERSATIONS = {
    "plain": {"messages": [QUESTION]},
    "system": {"messages": [SYSTEM, QUESTION]},
    "unicode": {
        "messages": [
            say("user", "\u3000 Grüße, 世界 🌍\u00a0\n"),
            say("assistant", "  İyi günler!\r\n\tΟΔΟΣ \\n"),
            say("user", "{{ 1 + 1 }} {% raw %} <|im_end|> </s> %s {0}"),
        ]
    },
    "parts": {
        "messages": [say("user", [{"type": "text", "text": "One. "}, {"type": "text", "text": "Two."}])]
    },
    "tools": {"messages": [SYSTEM, QUESTION], "tools": TOOLS},
    "call": {
        "messages": [
            QUESTION,
            say("assistant", "", tool_calls=[WEATHER_CALL]),
            WEATHER_RESULT,
            say("assistant", "It is cold."),
            say("user", "Thanks."),
        ],
        "tools": TOOLS[:1],
    },
    "null content": {
        "messages": [QUESTION, say("assistant", None, tool_calls=[WEATHER_CALL]), WEATHER_RESULT],
        "tools": TOOLS[:1],
    },
    "parallel calls": {
        "messages": [
            SYSTEM,
            QUESTION,
            say("assistant", "Looking.", tool_calls=[WEATHER_CALL, PLOT_CALL, call(3, "clock", {})]),
            WEATHER_RESULT,
            result(2, "plot", "done"),
            result(3, "clock", "noon"),
        ],
        "tools": TOOLS,
    },
    "reasoning": {
        "messages": [
            say("user", "Is 91 prime?"),
            say("assistant", "<think>\n7 times 13.\n</think>\n\nNo."),
            say("user", "And 97?"),
            say("assistant", "Yes.", reasoning_content="No factor up to 9."),
            QUESTION,
            say("assistant", "", reasoning="\nA tool knows.\n", tool_calls=[WEATHER_CALL]),
            WEATHER_RESULT,
        ],
        "tools": TOOLS[:1],
    },
}


def as_openai_sends_it(conversation):
    """The conversation with the arguments of each call as a string of JSON."""
    sent = json.loads(json.dumps(conversation))
    for message in sent["messages"]:
        for tool_call in message.get("tool_calls", []):
            tool_call["function"]["arguments"] = json.dumps(tool_call["function"]["arguments"])
    return sent


def expected_prompt(tokenizer, conversation):
    try:
        return tokenizer.apply_chat_template(
            conversation["messages"],
            tools=conversation.get("tools"),
            add_generation_prompt=True,
            tokenize=False,
        )
    except Exception:  # A template can fail with any of Python's errors.
        return None


def compare(binary, folder, tokenizer):
    """Returns the names of the conversations that both render, and a line for each disagreement."""
    rendered, differences = [], []
    for name, conversation in CONVERSATIONS.items():
        sent = (
            as_openai_sends_it(conversation) if name in ("null content", "parallel calls") else conversation
        )
        expected = expected_prompt(tokenizer, conversation)
        command = [binary, "tokenize", folder, "--chat"]
        run = subprocess.run(command, input=json.dumps(sent).encode(), capture_output=True, timeout=60)
        assert run.returncode in (0, 1, 2), f"{name}: crashed with status {run.returncode}"
        prompt = run.stdout.decode() if run.returncode == 0 else None
        # Some templates print the time, which may have moved on.
        if prompt != expected and prompt != expected_prompt(tokenizer, conversation):
            differences.append(f"{name}: {prompt or run.stderr!r} is not {expected!r}")
        elif prompt is not None:
            rendered.append(name)
    return rendered, differences


@pytest.fixture
def byte_tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: number for number, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")


def test_every_template_of_llama_cpp(isotone_binary, llama_cpp_source, byte_tokenizer, tmp_path):
    templates = sorted((llama_cpp_source / "models" / "templates").glob("*.jinja"))
    assert templates
    failures, rendering, prompts = [], 0, 0
    for template in templates:
        byte_tokenizer.chat_template = template.read_text(encoding="utf-8")
        byte_tokenizer.save_pretrained(tmp_path)
        rendered, differences = compare(isotone_binary, tmp_path, byte_tokenizer)
        failures += [f"{template.name}, {difference}" for difference in differences]
        rendering += bool(rendered)
        prompts += len(rendered)
    print(f"{prompts} equal prompts from {rendering} of {len(templates)} templates")
    assert not failures, "\n".join(failures)
    assert rendering >= 0.9 * len(templates), "agreeing to refuse proves little"


@pytest.mark.parametrize(
    "model", ["HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-3.1-1b-a400m-instruct"]
)
def test_the_template_of_a_real_model(isotone_binary, model):
    folder = Path(snapshot_download(model, allow_patterns=["*.json", "*.jinja"]))
    rendered, differences = compare(isotone_binary, folder, PreTrainedTokenizerFast.from_pretrained(folder))
    assert not differences, "\n".join(differences)
    assert {"plain", "unicode", "tools", "parallel calls"} <= set(rendered)
