"""Seeded prompts, schemas, conversations and examples of any size, for scaling.py."""

import random
import string
from typing import Any

Json = dict[str, Any]
TEXT = (
    "the of and to in is that it was for on are as with they at be this from have or by one had not but what "
    "all were when we there can an your which their said if do will each about how up out them then she many "
    "harbour lighthouse tide morning weather engine number 1984 42 yes, no. Later, however; (perhaps) café"
)
WORDS = TEXT.split()


def letters(count: int) -> str:
    return "".join(random.Random(count).choices(string.ascii_lowercase, k=count))


def sentence(seed: int, words: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def prose(characters: int) -> str:
    return sentence(characters, characters // 3)[:characters]


def prompt(tokens: int) -> Json:
    return {"prompt": random.Random(tokens).choices(range(8, 256), k=tokens), "ignore_eos": True}


def closed(properties: Json, required: list[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def wide_schema(count: int) -> Json:
    """Most of the properties are optional, so any of many may come next."""
    kinds = [{"type": "string"}, {"type": "integer", "minimum": 0}, {"enum": ["low", "high"]}]
    properties = {f"{letters(5 + index % 7)}_{index}": kinds[index % 3] for index in range(count)}
    return closed(properties, list(properties)[count // 2 :: 4])


def enum_schema(count: int) -> Json:
    return closed(
        {"choice": {"enum": [f"{sentence(index, 3)} {index}" for index in range(count)]}}, ["choice"]
    )


def deep_schema(depth: int) -> Json:
    levels: Json = {f"level{depth}": {"type": "integer"}}
    for level in range(depth):
        inner = {"$ref": f"#/$defs/level{level + 1}"}
        levels[f"level{level}"] = closed({"inner": inner, "note": {"type": "string"}}, ["inner"])
    return {"$defs": levels, "$ref": "#/$defs/level0"}


def tools(count: int) -> Json:
    def tool(index: int) -> Json:
        parameters = closed({f"place_{index}": {"type": "string"}, "days": {"type": "integer"}}, ["days"])
        function = {"name": f"look_up_{index}", "description": sentence(index, 8), "parameters": parameters}
        return {"type": "function", "function": function | {"strict": True}}

    return {"tools": [tool(index) for index in range(count)], "tool_choice": "required"}


def chat(count: int) -> Json:
    roles = ["user", "assistant"]
    return {"messages": [{"role": roles[i % 2], "content": sentence(i, 20)} for i in range(count | 1)]}


def agent(count: int) -> Json:
    """Turns of a question, a call, its result and an answer."""
    messages: list[Json] = []
    for turn in range(count // 4):
        call = {"id": f"{turn:09}", "type": "function"}
        messages += [
            {"role": "user", "content": sentence(turn, 20)},
            {
                "role": "assistant",
                "tool_calls": [call | {"function": {"name": "look_up_0", "arguments": '{"days": 2}'}}],
            },
            {"role": "tool", "tool_call_id": call["id"], "content": sentence(-turn, 20)},
            {"role": "assistant", "content": sentence(turn + 1, 20)},
        ]
    return {"messages": [*messages, {"role": "user", "content": "Thanks"}], "tools": tools(1)["tools"]}


def examples(count: int) -> list[Json]:
    def example(index: int) -> Json:
        question = {"role": "user", "content": f"{index} {sentence(index, 3)}"}
        return {"messages": [question, {"role": "assistant", "content": WORDS[index % 5]}]}

    return [example(index) for index in range(count)]
