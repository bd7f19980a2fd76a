"""A tiny random model writes under seeded random schemas, and `jsonschema` judges every reply.

At a temperature of 1000 the model is a random walk under the mask.
"""

import datetime
import ipaddress
import json
import random
import subprocess
import uuid
from decimal import Decimal, localcontext
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest

MODEL = Path(__file__).resolve().parents[1] / "fixtures" / "llama"
NAMES = ["a", "b", "ab", "é\n"]
# These mean the same to Python as to ECMAScript, even where they must fail.
PATTERNS = ["a", "^a", "b+c?", "^[a-c]{2,4}x", "^(ab|é)+1", "[0-9]{2}", "^(?!a).", r"\\|\""]
VALUES = [None, True, False, 0, 1, -2, 2.5, "", "a", "ab", "😀", [], [1], {}, {"a": 1}]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def random_schema(rng, depth, inside=False):
    def part():
        return random_schema(rng, depth - 1, inside=True)

    def same():
        return random_schema(rng, depth - 1, inside)

    def bound():
        return rng.choice([rng.randint(-20, 20), rng.randint(-2000, 2000) / 100])

    def some(items):
        return rng.sample(items, rng.randint(1, 3))

    simple = {
        "type": lambda: rng.choice([rng.choice(TYPES), some(TYPES)]),
        "enum": lambda: some(VALUES) + some(VALUES),
        **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], bound),
        "multipleOf": lambda: rng.choice([2, 3, 0.25, 0.07]),
        **dict.fromkeys(["minLength", "minItems", "minProperties"], lambda: rng.randint(0, 2)),
        **dict.fromkeys(["maxLength", "maxItems", "maxProperties"], lambda: rng.randint(1, 4)),
        "pattern": lambda: rng.choice(PATTERNS),
        "required": lambda: some(NAMES),
        "dependentRequired": lambda: {rng.choice(NAMES): some(NAMES)},
        "uniqueItems": lambda: True,
    }
    nested = {
        "properties": lambda: {name: part() for name in some(NAMES)},
        "patternProperties": lambda: {rng.choice(PATTERNS): part()},
        "prefixItems": lambda: [part(), part()],
        **dict.fromkeys(["items", "contains", "additionalProperties", "propertyNames"], part),
        **dict.fromkeys(["unevaluatedItems", "unevaluatedProperties"], part),
        **dict.fromkeys(["anyOf", "oneOf", "allOf"], lambda: [same() for _ in range(rng.randint(2, 3))]),
        **dict.fromkeys(["not", "if", "then", "else"], same),
    }
    if rng.random() < 0.1:
        return rng.choice([True, False, {"$ref": "#"} if inside else {}])
    chosen = rng.sample(sorted(simple), rng.randint(1, 4)) + (some(sorted(nested)) if depth > 0 else [])
    schema = {keyword: (simple | nested)[keyword]() for keyword in chosen}
    if rng.random() < 0.5:
        schema["type"] = rng.choice(TYPES[2:])
    return schema


def exact(text):
    """Fractions are read as decimals, of which a multiple is exact, and whole numbers as integers."""

    def number(digits):
        value = Decimal(digits)
        return int(value) if value == value.to_integral_value() else value

    return json.loads(text, parse_float=number)


@pytest.fixture
def replies(isotone_binary, tmp_path):
    """The whole replies among so many, or None if the schema is refused."""

    def write(schema, count):
        path = tmp_path / "schema.json"
        path.write_text(json.dumps(schema))
        texts = []
        for seed in range(count):
            command = [isotone_binary, "run", MODEL, "a", "--raw", "--schema", path, "--json", "--threads", 1]
            command += ["--temperature", 1000, "--top-k", 0, "--top-p", 1, "-n", 1500, "--context", 2048]
            result = subprocess.run([*map(str, command), "--seed", str(seed)], capture_output=True, text=True)
            if result.returncode == 2 and "the schema: at #" in result.stderr:
                return None
            assert result.returncode == 0, (result.stderr, schema)
            reply = json.loads(result.stdout)
            if reply["finish_reason"] == "stop":
                texts.append(reply["text"])
        return texts

    return write


def test_replies_under_random_schemas_are_valid(replies):
    checked = 0
    for seed in range(150):
        schema = random_schema(random.Random(seed), 2)
        validator = jsonschema.Draft202012Validator(exact(json.dumps(schema)))
        for text in replies(schema, 3) or []:
            with localcontext(prec=200):
                assert validator.is_valid(exact(text)), (schema, text)
            checked += 1
    assert checked > 200


class Colour(Enum):
    RED = "red"
    GREEN = "green"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = pydantic.Field(ge=1, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    weight: float = pydantic.Field(gt=0, lt=100)


class Owner(pydantic.BaseModel):
    id: uuid.UUID
    name: str = pydantic.Field(min_length=1, max_length=8)
    code: str = pydantic.Field(pattern=r"^[A-Z]{2}-\d{3}$")
    born: datetime.date
    seen: datetime.datetime | None = None
    hosts: tuple[ipaddress.IPv4Address, ipaddress.IPv6Address]
    colours: set[Colour]
    scores: dict[Colour, bool]
    pets: list[Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]] = pydantic.Field(max_length=2)
    heir: "Owner | None" = None


def test_pydantic_reads_what_its_schema_allows(replies):
    texts = replies(Owner.model_json_schema(), 20)
    assert len(texts) >= 10
    for text in texts:
        Owner.model_validate_json(text, strict=True)
