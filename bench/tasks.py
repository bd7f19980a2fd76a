#!/usr/bin/env python3
"""Print generated examples of a task that LoRA can teach, as JSON Lines.

    bench/tasks.py json 200 > examples.jsonl

    label    route a customer's message to one of six teams
    json     turn a sentence about a person into a JSON object
    syntax   turn a wish into a command of an invented home automation language

The test examples use only items, names, cities, rooms and devices that the training examples never have.
"""

import argparse
import json
import random
from collections.abc import Callable

Message = dict[str, str]
Example = dict[str, list[Message]]
Pick = Callable[[str], str]

ITEMS = (
    "lamp, kettle, jacket, laptop, sofa, camera, bike, watch, printer, "
    "tent, guitar, drill, mixer, desk, phone, fan"
)
NAMES = (
    "Maria, Omar, Chen, Priya, Lukas, Amara, Diego, Yuki, Nora, Ivan, "
    "Fatima, Sean, Ingrid, Kofi, Elena, Tariq, Hana, Pablo, Greta, Ravi, "
    "Leila, Marco, Sofia, Anders"
)
CITIES = (
    "Oslo, Lima, Cairo, Porto, Kyoto, Dublin, Quito, Hanoi, Turin, Perth, "
    "Lagos, Riga, Denver, Mumbai, Lyon, Accra"
)
ROOMS = "kitchen, bedroom, garage, attic, office, hall, cellar, porch, nursery, studio, lounge, pantry"
DEVICES = "lamp, fan, heater, radio, camera, speaker, pump, alarm"
COMPLAINTS = {
    "billing": [
        "I was charged twice for the {}.",
        "The invoice for my {} shows the wrong amount.",
        "Why did my card pay extra for the {}?",
        "The discount was not taken off the price of the {}.",
    ],
    "shipping": [
        "My {} has not arrived yet.",
        "The tracking page for my {} never changes.",
        "The courier left my {} at the wrong address.",
        "When will the {} be delivered?",
    ],
    "returns": [
        "I want to send the {} back.",
        "I changed my mind about the {}.",
        "Can I exchange the {} for another colour?",
        "I no longer need the {}, please collect it.",
    ],
    "repairs": [
        "The {} stopped working after a week.",
        "A part of my {} has cracked.",
        "My {} makes a strange noise.",
        "Can somebody fix my broken {}?",
    ],
    "account": [
        "I cannot log in to see my {} order.",
        "I forgot the password that I used to buy the {}.",
        "Please change the email on my {} order.",
        "My profile was locked after I ordered the {}.",
    ],
    "sales": [
        "Do you have the {} in stock?",
        "Is there a larger model of the {}?",
        "I would like a quote for ten of the {}.",
        "Which {} would you recommend?",
    ],
}


def label(draw: random.Random, pick: Pick) -> tuple[str, str]:
    team = draw.choice(list(COMPLAINTS))
    opening = draw.choice(["", "Hello. ", "Hi there! ", "Good morning. "])
    closing = draw.choice(["", " Thanks.", " Please help.", " Let me know."])
    return opening + draw.choice(COMPLAINTS[team]).format(pick(ITEMS)) + closing, team


def record(draw: random.Random, pick: Pick) -> tuple[str, str]:
    person = {"name": pick(NAMES), "age": draw.randint(18, 89), "city": pick(CITIES)}
    sentences = [
        "{name} is {age} and lives in {city}.",
        "At {age}, {name} has settled in {city}.",
        "{city} is home to {name}, aged {age}.",
        "Meet {name} from {city}, who just turned {age}.",
        "Our {age}-year-old colleague {name} works in {city}.",
    ]
    return draw.choice(sentences).format(**person), json.dumps(person)


def command(draw: random.Random, pick: Pick) -> tuple[str, str]:
    room, device, count = pick(ROOMS), pick(DEVICES), draw.randint(2, 59)
    state, unit = draw.choice(["on", "off"]), draw.choice(["seconds", "minutes", "hours"])
    wishes = [
        f"Turn {state} the {room} {device} in {count} {unit}.",
        f"In {count} {unit}, switch the {device} in the {room} {state}.",
        f"Wait {count} {unit} and then put the {room} {device} {state}.",
        f"I want the {device} in the {room} {state} after {count} {unit}.",
    ]
    return draw.choice(wishes), f"@{room}/{device}!{state}+{count}{unit[0]}"


TASKS = {
    "label": (f"Reply with one word: {', '.join(COMPLAINTS)}.", label),
    "json": ("Reply only with JSON that has the keys name, age and city.", record),
    "syntax": (
        "Reply only with a command: @ROOM/DEVICE!STATE+DELAY, where DELAY ends in s, m or h.",
        command,
    ),
}


def examples(task: str, count: int, test: bool = False) -> list[Example]:
    """Each is {"messages": [system, user, assistant]}. A longer list begins with a shorter one."""
    instruction, make = TASKS[task]
    draw = random.Random(f"{task} {test}")

    def pick(words: str) -> str:
        return draw.choice([word for i, word in enumerate(words.split(", ")) if (i % 4 == 3) == test])

    roles = ["system", "user", "assistant"]
    texts = [[instruction, *make(draw, pick)] for _ in range(count)]
    return [
        {"messages": [{"role": r, "content": t} for r, t in zip(roles, row, strict=True)]} for row in texts
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("count", type=int)
    parser.add_argument("--test", action="store_true", help="the test examples")
    options = parser.parse_args()
    for example in examples(options.task, options.count, options.test):
        print(json.dumps(example))
