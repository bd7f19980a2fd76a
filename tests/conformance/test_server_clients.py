"""The official OpenAI and Anthropic clients, against the server."""

import json

import anthropic
import numpy as np
import openai
import pydantic
import pytest
from serving import Server
from tiny_chat import FIXTURES, Puppet

KEY = "a key"
GREETING = "Good morning, 世界 🌍. Goodbye."
THOUGHT = "Be polite.\n</think>\n\nGood day."
PLACE = '{"city": "Oslo", "days": 2}'
CALLS = (
    f'Let me look.<tool_call>\n{{"name": "weather", "arguments": {PLACE}}}\n</tool_call>\n'
    '<tool_call>\n{"name": "weather", "arguments": {"city": "Rome", "days": 1}}\n</tool_call>'
)
ARGUMENTS = [{"city": "Oslo", "days": 2}, {"city": "Rome", "days": 1}]
HELLO = [{"role": "user", "content": "Hello"}]


class Place(pydantic.BaseModel):
    city: str
    days: int


SCHEMA = Place.model_json_schema()


@pytest.fixture(scope="module")
def puppet(tmp_path_factory):
    return Puppet(tmp_path_factory.mktemp("puppet"), [GREETING, THOUGHT, PLACE, CALLS])


@pytest.fixture(scope="module")
def server(isotone_binary, puppet):
    companions = ["--embedding-model", FIXTURES / "bert", "--rerank-model", FIXTURES / "bert-cross-encoder"]
    flags = ["--name", "puppet", "--threads", 1, *companions]
    with Server(isotone_binary, puppet.folder, *flags, env={"ISOTONE_API_KEY": KEY}) as running:
        yield running


# Strict validation holds every response and event to the client's own types.
OPTIONS = {"api_key": KEY, "max_retries": 0, "_strict_response_validation": True}


@pytest.fixture(scope="module")
def gpt(server):
    with openai.OpenAI(base_url=server.url + "/v1", **OPTIONS) as client:
        yield client


@pytest.fixture(scope="module")
def claude(server):
    with anthropic.Anthropic(base_url=server.url, **OPTIONS) as client:
        yield client


@pytest.fixture(params=["whole", "streamed"])
def streamed(request):
    return request.param == "streamed"


@pytest.fixture
def chat(gpt, puppet, streamed):
    def ask(script, **fields):
        fields = {"model": "gpt-any", "messages": HELLO, **puppet.says(script), **fields}
        if not streamed:
            parses = isinstance(fields.get("response_format"), type)
            return (gpt.chat.completions.parse if parses else gpt.chat.completions.create)(**fields)
        with gpt.chat.completions.stream(stream_options={"include_usage": True}, **fields) as stream:
            return stream.get_final_completion()

    return ask


@pytest.fixture
def respond(gpt, puppet, streamed):
    def ask(script, **fields):
        fields = {"model": "gpt-any", "input": "Hello", "extra_body": puppet.says(script), **fields}
        if not streamed:
            return (gpt.responses.parse if "text_format" in fields else gpt.responses.create)(**fields)
        with gpt.responses.stream(**fields) as stream:
            numbers = [event.sequence_number for event in stream]
            assert numbers == list(range(len(numbers)))
            return stream.get_final_response()

    return ask


@pytest.fixture
def message(claude, puppet, streamed):
    def ask(script, **fields):
        fields = {"model": "claude-any", "messages": HELLO, "max_tokens": 500, **fields}
        if not streamed:
            return claude.messages.create(extra_body=puppet.says(script), **fields)
        with claude.messages.stream(extra_body=puppet.says(script), **fields) as stream:
            return stream.get_final_message()

    return ask


def test_chat_gives_choices_logprobs_and_usage(chat):
    completion = chat(GREETING, n=2, logprobs=True, top_logprobs=3, seed=2**63 - 1, max_tokens=10**6)
    assert [choice.index for choice in completion.choices] == [0, 1]
    for choice in completion.choices:
        assert (choice.message.role, choice.message.content, choice.finish_reason) == (
            "assistant",
            GREETING,
            "stop",
        )
        *tokens, end = choice.logprobs.content
        assert b"".join(bytes(token.bytes) for token in tokens).decode() == GREETING
        assert [other.logprob for other in end.top_logprobs] == pytest.approx([end.logprob] * 3)
    assert completion.usage.completion_tokens == 2 * (len(tokens) + 1)


def test_chat_counts_cached_tokens(chat):
    messages = [{"role": "developer", "content": [{"type": "text", "text": "Be brief. " * 30}]}, *HELLO]
    usage = [chat(GREETING, messages=messages).usage for _ in range(2)][-1]
    assert usage.prompt_tokens - 16 <= usage.prompt_tokens_details.cached_tokens < usage.prompt_tokens


def test_chat_calls_tools_and_takes_its_own_message_back(chat):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    [choice] = chat(CALLS, tools=tools).choices
    calls = choice.message.tool_calls
    assert (choice.message.content, choice.finish_reason) == ("Let me look.", "tool_calls")
    assert [json.loads(call.function.arguments) for call in calls] == ARGUMENTS
    assert len({call.id for call in calls}) == 2
    results = [{"role": "tool", "tool_call_id": call.id, "content": "Dry"} for call in calls]
    answer = chat(GREETING, tools=tools, messages=[*HELLO, choice.message.model_dump(), *results])
    assert answer.choices[0].message.content == GREETING
    assert len(chat(CALLS, tools=tools, parallel_tool_calls=False).choices[0].message.tool_calls) == 1
    assert not chat(CALLS, tools=tools, tool_choice="none").choices[0].message.tool_calls


def test_chat_parses_into_a_class(chat):
    assert chat(PLACE, response_format=Place).choices[0].message.parsed == Place(city="Oslo", days=2)


def test_chat_keeps_reasoning_apart(chat):
    completion = chat(THOUGHT, reasoning_effort="low")
    reply = completion.choices[0].message
    assert (reply.reasoning_content, reply.content) == ("Be polite.", "Good day.")
    assert (
        0 < completion.usage.completion_tokens_details.reasoning_tokens < completion.usage.completion_tokens
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_completions_echo_each_prompt(gpt, puppet, streamed):
    # The client's own type forbids the null finish_reason that OpenAI streams.
    lenient = openai.OpenAI(base_url=gpt.base_url, api_key=KEY)
    fields = {"model": "any", "prompt": ["One: ", "Two: "], "echo": True, "n": 2, **puppet.says(GREETING)}
    parts = (
        lenient.completions.create(stream=True, **fields) if streamed else [gpt.completions.create(**fields)]
    )
    texts = [""] * 4
    for choice in (choice for part in parts for choice in part.choices):
        texts[choice.index] += choice.text
    assert texts == [start + GREETING for start in ["One: ", "One: ", "Two: ", "Two: "]]


def test_responses_give_reasoning_then_text(respond):
    response = respond(THOUGHT, reasoning={"effort": "high"}, instructions="Be brief.", top_logprobs=1)
    thought, answer = response.output
    assert (thought.content[0].text, response.output_text) == ("Be polite.", "Good day.")
    assert (response.status, response.instructions) == ("completed", "Be brief.")
    assert answer.content[0].logprobs[-1].top_logprobs
    assert response.usage.output_tokens_details.reasoning_tokens > 0


def test_responses_call_tools_and_take_their_own_items_back(respond):
    tools = [{"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False}]
    output = respond(CALLS, tools=tools).output
    assert [item.type for item in output] == ["message", "function_call", "function_call"]
    assert [json.loads(call.arguments) for call in output[1:]] == ARGUMENTS
    results = [
        {"type": "function_call_output", "call_id": call.call_id, "output": "Dry"} for call in output[1:]
    ]
    assert respond(GREETING, tools=tools, input=[*HELLO, *output, *results]).output_text == GREETING


def test_responses_parse_into_a_class(respond):
    assert respond(PLACE, text_format=Place).output_parsed == Place(city="Oslo", days=2)


def test_a_response_that_is_cut_off_says_so(gpt, puppet):
    fields = {"model": "any", "input": "Hello", "max_output_tokens": 2, "extra_body": puppet.says(GREETING)}
    *_, last = gpt.responses.create(stream=True, **fields)
    assert last.type == "response.incomplete"
    for response in [last.response, gpt.responses.create(**fields)]:
        assert (response.output_text, response.incomplete_details.reason) == ("Good m", "max_output_tokens")


def test_a_coding_agents_response_request_is_taken(gpt):
    def turn(role, text):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}

    look = {
        "type": "function",
        "name": "look",
        "parameters": {"type": "object", "additionalProperties": False},
    }
    *_, last = gpt.responses.create(
        model="gpt-codex",
        instructions="You are an agent.",
        input=[
            turn("developer", "Rules"),
            turn("user", "Context"),
            turn("developer", "More"),
            turn("user", "Go"),
        ],
        tools=[{"type": "namespace", "name": "mcp__files", "description": "Files", "tools": [look]}],
        tool_choice="required",
        parallel_tool_calls=False,
        reasoning={"summary": "auto"},
        include=["reasoning.encrypted_content"],
        text={"verbosity": "low"},
        store=False,
        stream=True,
        prompt_cache_key="session",
        extra_body={"client_metadata": {"turn": "1"}, "seed": 1},
    )
    call = last.response.output[-1]
    assert (call.namespace, call.name, json.loads(call.arguments)) == ("mcp__files", "look", {})


def test_embeddings_equal_the_commands(gpt, isotone):
    texts = ["a river", "two bridges cross the town"]
    lines = isotone("embed", FIXTURES / "bert", stdin="\n".join(texts).encode()).splitlines()
    expected = np.array([json.loads(line) for line in lines], np.float32)
    # By default the client asks for base64, which its own type forbids, and decodes it.
    lenient = openai.OpenAI(base_url=gpt.base_url, api_key=KEY)
    for result in [
        lenient.embeddings.create(model="any", input=texts),
        gpt.embeddings.create(model="any", input=texts, encoding_format="float"),
    ]:
        assert np.array_equal(np.array([item.embedding for item in result.data], np.float32), expected)


def test_both_clients_list_the_models(gpt, claude):
    for client in [gpt, claude]:
        assert [model.id for model in client.models.list()] == ["puppet", "bert", "bert-cross-encoder"]
        assert client.models.retrieve("bert").id == "bert"


def test_both_clients_raise_their_own_errors(gpt, claude):
    with pytest.raises(openai.BadRequestError) as refusal:
        gpt.responses.create(model="any", input="Hello", previous_response_id="resp_1", stream=True)
    assert refusal.value.param == "previous_response_id"
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        claude.messages.create(model="any", max_tokens=1, messages=HELLO, system="x" * 9000, stream=True)
    with pytest.raises(openai.AuthenticationError):
        gpt.with_options(api_key="wrong").models.list()
    with pytest.raises(anthropic.AuthenticationError):
        claude.with_options(api_key="wrong").models.list()


def test_messages_stop_at_a_sequence_and_count_their_tokens(message, claude):
    reply = message(GREETING, system="Be brief.", stop_sequences=["zzz", "Goodbye"])
    assert [block.text for block in reply.content] == [GREETING.removesuffix("Goodbye.")]
    assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", "Goodbye")
    count = claude.messages.count_tokens(model="any", system="Be brief.", messages=HELLO)
    assert count.input_tokens == reply.usage.input_tokens + reply.usage.cache_read_input_tokens
    assert message(GREETING, max_tokens=1).stop_reason == "max_tokens"


def test_messages_think_when_asked(message):
    reply = message(THOUGHT, thinking={"type": "enabled", "budget_tokens": 1024})
    thought, answer = reply.content
    assert (thought.thinking, answer.text, reply.stop_reason) == ("Be polite.", "Good day.", "end_turn")
    assert thought.signature


def test_messages_use_tools_and_take_their_own_blocks_back(message):
    tools = [{"name": "weather", "input_schema": SCHEMA}]
    reply = message(CALLS, tools=tools)
    assert (reply.content[0].text, reply.stop_reason) == ("Let me look.", "tool_use")
    assert [block.input for block in reply.content[1:]] == ARGUMENTS
    results = [
        {"type": "tool_result", "tool_use_id": block.id, "content": "Dry"} for block in reply.content[1:]
    ]
    history = [*HELLO, {"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    assert message(GREETING, tools=tools, messages=history).content[0].text == GREETING


def test_messages_follow_a_schema_or_a_prefill(message):
    wanted = {"format": {"type": "json_schema", "schema": {"const": [1, 2]}}}
    assert json.loads(message(GREETING, output_config=wanted).content[0].text) == [1, 2]
    assert (
        message(GREETING, messages=[*HELLO, {"role": "assistant", "content": "Well:"}]).content[0].text
        == GREETING
    )


def test_a_coding_agents_message_request_is_taken_and_cached(claude, puppet):
    cached = {"cache_control": {"type": "ephemeral"}}
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {
            "url": {"type": "string", "format": "uri"},
            "limit": {"type": "integer", "exclusiveMinimum": 0, "maximum": 9007199254740991},
            "answers": {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {}},
            "names": {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
        },
        "additionalProperties": False,
    }
    for turn in range(2):
        with claude.beta.messages.stream(
            model="claude-sonnet",
            max_tokens=32000,
            betas=["interleaved-thinking-2025-05-14"],
            system=[
                {"type": "text", "text": f"x-anthropic-billing-header: cc_version=2; cch={turn};"},
                {"type": "text", "text": "You are an agent. " * 20, **cached},
            ],
            messages=[{"role": "user", "content": [{"type": "text", "text": "Go", **cached}]}],
            tools=[{"name": "Fetch", "description": "Fetches.", "input_schema": schema}],
            thinking={"type": "adaptive"},
            output_config={"effort": "high"},
            context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
            metadata={"user_id": "someone"},
            extra_body=puppet.says(THOUGHT),
        ) as stream:
            reply = stream.get_final_message()
    assert reply.content[-1].text == "Good day."
    assert reply.usage.input_tokens <= 16
