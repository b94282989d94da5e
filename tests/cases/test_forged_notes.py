"""Notes of every topic that fit their types and make no sense. Each gives every output, or a clear error.

Damaged bytes are in tests/recording/test_damage.py. FUZZ_ROUNDS=500 makes a long search of the quick one.
"""

import io
import json
import os
import random
from contextlib import suppress
from dataclasses import replace
from functools import cache

import msgspec
import pytest
from msgspec import inspect

import support.notes  # noqa: F401  (declares every topic)
from archive import encode_rows, load, map_rows, rows, write_folder
from case import all_cases
from unstall.cli._outputs import publish
from unstall.diagnosis.diagnose import diagnose
from unstall.errors import UnstallError
from unstall.probe.format import Block as BlockType
from unstall.recording.events import Event
from unstall.recording.reader import read_recording

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 6))
# Between them they have deep and timed steps, a device, a hang, workers, builds and compiled steps.
CASES = ["spinning-regex", "gpu-kept-outputs", "keras-half-digits", "library-transforms", "healthy-ddp"]
TOPICS = {kind.topic: kind for kind in Event.subtypes() if kind.__module__.startswith("unstall.")}
INTEGERS = [0, -1, 1, 2, 3, 255, 10**6, 2**31, 2**62, -(2**62), 10**30]
FLOATS = [0.0, -1.0, 1e-300, 0.5, 7.0, 3e8, 1e308, -1e308]
TEXTS = ["", "x", "train.py", "cuda", "\x1b[2J[/b]", "</script>", "²", "\0", "a/" * 300]


def made_up(kind, rng):
    """A value of a type, as JSON would give it."""
    match kind:
        case inspect.UnionType():
            return made_up(rng.choice(kind.types), rng)
        case inspect.LiteralType():
            return rng.choice(kind.values)
        case inspect.EnumType():
            return rng.choice(list(kind.cls)).value
        case inspect.ListType() | inspect.VarTupleType() | inspect.SetType() | inspect.FrozenSetType():
            return [made_up(kind.item_type, rng) for _ in range(rng.choice([0, 1, 1, 2]))]
        case inspect.TupleType():
            return [made_up(item, rng) for item in kind.item_types]
        case inspect.DictType():
            return {made_up(kind.key_type, rng): made_up(kind.value_type, rng) for _ in range(rng.randrange(3))}
        case inspect.NamedTupleType() | inspect.StructType(array_like=True):
            return [made_up(field.type, rng) for field in kind.fields]
        case inspect.StructType():
            own = [field for field in kind.fields if field.name not in ("time", "stack") or field.required]
            return {field.encode_name: made_up(field.type, rng) for field in own}
    plain = {inspect.IntType: INTEGERS, inspect.FloatType: FLOATS, inspect.StrType: TEXTS, inspect.NoneType: [None]}
    return rng.choice(plain.get(type(kind), [True, False]))


def changed(value, rng, rate):
    """Of the same type, so that the reader lets it through."""
    if isinstance(value, dict):
        return {name: changed(item, rng, rate) for name, item in value.items()}
    if isinstance(value, list):
        items = [changed(item, rng, rate) for item in value]
        return rng.choice([[], items[::-1], items * 2]) if rng.random() < rate / 4 else items
    others = {int: INTEGERS, float: FLOATS, str: TEXTS, bool: [True, False]}.get(type(value), [value])
    return rng.choice(others) if rng.random() < rate else value


@cache
def recorded(name):
    return load(next(case for case in all_cases() if case.name == name).recording)


def forged(recording, rng):
    rate = rng.choice([0.0, 0.003, 0.03])

    def note(row):
        return row if row[1] == "process" else [*row[:3], changed(row[3], rng, rate)]

    recording = map_rows(recording, note=note, frame=lambda row: [*row[:7], *changed(row[7:], rng, rate)])
    topics = sorted(TOPICS.keys() - {"process", "launch"})
    for name, blocks in recording.items():
        times = [row[0] for row in rows({name: blocks}, BlockType.NOTES)]
        added = [
            [rng.choice(times), topic, rng.randrange(40), made_up(inspect.type_info(TOPICS[topic]), rng)]
            for topic in rng.choices(topics, k=rng.choice([0, 4, 20]) * bool(times))
        ]
        blocks.append(replace(blocks[0], type=BlockType.NOTES, payload=encode_rows(added)))
    return recording


@pytest.mark.parametrize("topic", sorted(TOPICS))
def test_what_is_made_up_fits_its_topic(topic):
    fields = json.loads(json.dumps(made_up(inspect.type_info(TOPICS[topic]), random.Random(0))))
    assert isinstance(msgspec.convert(fields, TOPICS[topic], str_keys=True), TOPICS[topic])


@pytest.mark.parametrize("name", CASES)
def test_every_output_or_a_clear_error(name, tmp_path, monkeypatch):
    monkeypatch.delenv("UNSTALL_DEBUG")
    reports = 0
    for seed in range(ROUNDS):
        folder, printed = tmp_path / str(seed), io.StringIO()
        write_folder(forged(recorded(name), random.Random(f"{name} {seed}")), folder)
        files = {f"{output}_file": folder / output for output in ("json", "html", "markdown", "perfetto")}
        with suppress(UnstallError):
            diagnosis = diagnose(read_recording(folder))
            publish(diagnosis, printed, lines=True, **files)
            assert json.loads(files["json_file"].read_text())["wall_s"] == diagnosis.report.wall_s
            assert files["html_file"].read_text().count("</script>") == 1, seed
            reports += 1
        assert "\x1b[2J" not in printed.getvalue(), seed
    assert reports >= ROUNDS / 2
