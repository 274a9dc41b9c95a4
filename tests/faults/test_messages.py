"""A message is its English, and keeps its id and arguments on the way to the page."""

import copy
import json
import pickle

from accelguard.faults.messages import join, lines_of, make, rewritten, with_ids

PLAIN = make("plain", "It is off.", {})


def found_in(folder):
    return make("found", "Found {count} in {folder}.", {"count": 2, "folder": folder})


def form(text):
    return with_ids({"text": text}).get("messages", {}).get("text")


def test_a_message_is_its_english_and_survives_copying():
    said = join(" ", [found_in("/a/{b}"), "", PLAIN])
    assert json.dumps(said) == '"Found 2 in /a/{b}. It is off."'
    wanted = {
        "id": "join.sentences",
        "args": [{"id": "found", "args": {"count": 2, "folder": "/a/{b}"}}, {"id": "plain", "args": {}}],
    }
    assert form(said) == form(copy.deepcopy(said)) == form(pickle.loads(pickle.dumps(said))) == wanted


def test_ids_stand_beside_the_fields_and_change_none():
    data = {"rows": [{"name": PLAIN, "n": 1}], "notes": ["x", PLAIN], "facts": {PLAIN: "y"}, "id": "z"}
    shown, plain = with_ids(data), form(PLAIN)
    assert shown.pop("messages") == {"notes": ["x", plain], "facts": [[plain, "y"]]}
    assert shown["rows"][0].pop("messages") == {"name": plain}
    assert shown == data


def test_a_redaction_reaches_the_arguments():
    said = rewritten(join("\n", [found_in("/home/ann"), PLAIN]), lambda text: text.replace("ann", "<user>"))
    assert said == "Found 2 in /home/<user>.\nIt is off."
    assert [form(line)["args"] for line in lines_of(said)] == [{"count": 2, "folder": "/home/<user>"}, {}]


def test_a_redaction_that_needs_the_whole_sentence_leaves_no_argument_behind():
    said = rewritten(join("\n", [found_in("ann"), PLAIN]), lambda text: text.replace("in ann", "in <user>"))
    assert "ann" not in json.dumps(with_ids({"text": said}))
    assert form(said)["args"] == ["Found 2 in <user>.", form(PLAIN)]
