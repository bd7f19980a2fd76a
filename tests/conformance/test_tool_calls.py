"""A turn that Transformers renders through a real template passes the grammar, and is parsed back."""

import json
import re

import pytest
from scripted_model import write_scripted_model
from serving import Server
from test_chat_templates import QUESTION, TOOLS, as_openai_sends_it, call, result, say
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

PROMPT_TOKENS = 6000
MARKERS = re.compile(r"<\|[^<>\s]+>|<[a-z_]+\|>|\[/?[A-Z_]+\]")
THOUGHT = "A tool knows."
WEATHER = call(1, "get_weather", {"city": '    "Zürich" 🌍\n12', "unit": "°F", "days": 2})
PLOT = call(2, "plot", {"points": [1, 2.5], "style": {"bold": True, "label": "12"}, "scale": 0.5})
CLOCK = call(3, "clock", {})
ALL = [WEATHER, PLOT, CLOCK]

# The calls that one turn can hold, and whether the template writes the reasoning before them.
TEMPLATES = {
    "Qwen-Qwen2.5-7B-Instruct": (ALL, False),
    "Qwen-Qwen3-0.6B": (ALL, True),
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": (ALL, False),
    "ibm-granite-granite-4.0": (ALL, False),
    "Qwen3-Coder": (ALL, False),
    "Qwen3.5-4B": (ALL, True),
    "LFM3": (ALL, True),
    "LFM2.5-8B-A1B": (ALL, True),
    "google-gemma-4-31B-it": (ALL, True),
    "meta-llama-Llama-3.1-8B-Instruct": ([WEATHER], False),
    "meta-llama-Llama-3.2-3B-Instruct": ([PLOT], False),
    "mistralai-Mistral-Nemo-Instruct-2407": (ALL, False),
    "Mistral-Small-3.2-24B-Instruct-2506": (ALL, False),
    "mistralai-Ministral-3-14B-Reasoning-2512": (ALL, False),
    "openai-gpt-oss-120b": ([PLOT], True),
}


def tokenizer_for(template):
    """One token for each byte, and a special one for each marker in the template."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: number for number, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(sorted(set(MARKERS.findall(template))))
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=template
    )


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_rendered_turn_is_parsed_back(isotone_binary, llama_cpp_source, tmp_path, name):
    calls, reasons = TEMPLATES[name]
    tokenizer = tokenizer_for(
        (llama_cpp_source / "models" / "templates" / f"{name}.jinja").read_text("utf-8")
    )

    def ids(messages, for_reply):
        text = tokenizer.apply_chat_template(
            messages, tools=TOOLS, add_generation_prompt=for_reply, tokenize=False, enable_thinking=True
        )
        return tokenizer.encode(text, add_special_tokens=False)

    question = say("user", QUESTION["content"] + "?" * (PROMPT_TOKENS - len(ids([QUESTION], True))))
    turn = say("assistant", "", tool_calls=calls, **({"reasoning_content": THOUGHT} if reasons else {}))
    prompt, whole = ids([question], True), ids([question, turn], False)
    assert len(prompt) == PROMPT_TOKENS
    assert whole[:PROMPT_TOKENS] == prompt
    tokenizer.save_pretrained(tmp_path)
    script = {PROMPT_TOKENS: whole[PROMPT_TOKENS:]}
    write_scripted_model(tmp_path, len(tokenizer), PROMPT_TOKENS + 1000, tokenizer.eos_token_id, script)

    request = {"tools": TOOLS, "chat_template_kwargs": {"enable_thinking": True}}
    history = [QUESTION, turn, *(result(one["id"][-1], one["function"]["name"], "done") for one in calls)]
    sent = as_openai_sends_it({"messages": history})["messages"]
    sent[1]["content"] = None
    with Server(isotone_binary, tmp_path, "--threads", 1, "--repetition-penalty", 1) as server:
        assert server.post("/tokenize", messages=sent, **request)["tokens"] == ids(history, True)
        for tool_choice in ("auto", "required"):
            (choice,) = server.post(
                "/v1/chat/completions", messages=[question], temperature=0, tool_choice=tool_choice, **request
            )["choices"]
            message = choice["message"]
            parsed = [one["function"] for one in message.get("tool_calls", [])]
            assert [one | {"arguments": json.loads(one["arguments"])} for one in parsed] == [
                one["function"] for one in calls
            ], message
            assert not message["content"]
            assert message.get("reasoning_content") == (THOUGHT if reasons else None)
            assert choice["finish_reason"] == "tool_calls"
