"""What a model says."""

import json
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from .errors import Error


@dataclass(frozen=True)
class Delta:
    """A piece of a reply. Of a tool call, `text` is the next part of its arguments."""

    kind: Literal["text", "reasoning", "tool_call"]
    text: str
    index: int = 0  # of the call
    id: str = ""  # these two are in a call's first piece alone
    name: str = ""


@dataclass(frozen=True)
class Reply:
    """Prints as its text."""

    text: str
    finish_reason: Literal["stop", "length", "tool_calls", "cancelled"]
    seed: int
    ids: list[int] = field(repr=False)
    logprobs: list[float] = field(repr=False)
    stats: dict[str, Any] = field(repr=False)
    reasoning: str = field(default="", repr=False)
    stop_text: str = field(default="", repr=False)
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    diagnostics: list[dict[str, Any]] = field(default_factory=list, repr=False)
    prompt: list[dict[str, Any]] = field(default_factory=list, repr=False)
    _schema: Any = field(default=None, repr=False, compare=False)

    @classmethod
    def _from_json(cls, text: str, schema: object) -> Self:
        given = json.loads(text)
        return cls(**{one.name: given[one.name] for one in fields(cls) if one.name in given}, _schema=schema)

    def __str__(self) -> str:
        return self.text

    @property
    def parsed(self) -> Any:
        """The text as an instance of the schema's Pydantic model, or else as JSON."""
        if self.finish_reason in ("length", "cancelled"):
            raise Error("the reply was cut off before its JSON ended; raise max_tokens")
        if isinstance(self._schema, type) and hasattr(self._schema, "model_validate_json"):
            return self._schema.model_validate_json(self.text)
        return json.loads(self.text)

    @property
    def message(self) -> dict[str, Any]:
        """The reply as a message, to go on with the conversation."""
        more = {"reasoning_content": self.reasoning, "tool_calls": self.tool_calls}
        return {"role": "assistant", "content": self.text} | {
            key: value for key, value in more.items() if value
        }
