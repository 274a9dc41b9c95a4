"""Nothing that the pack says in the page is left in English."""

import ast
import json
import re
import shutil
import subprocess

import pytest

from accelguard.diagnostics import comparison
from accelguard.diagnostics.explain import explain
from accelguard.diagnostics.report import as_data
from accelguard.faults import CATALOGUE, Machine, Message, join, say, shell
from accelguard.faults.messages import english, make, with_ids
from support import sentences
from support.doctor import PACK
from support.logs import LOGS

SCRIPT = """
import { readFileSync } from "node:fs";
import { en } from "./web/text/en.js";
import { translate } from "./web/text/messages.js";
import { zh } from "./web/text/zh.js";
const table = JSON.parse(readFileSync("web/text/zh-messages.json", "utf8"));
const texts = JSON.parse(readFileSync(0, "utf8")).map((message) => translate(message, table) ?? null);
console.log(JSON.stringify({ texts, en, zh }));
"""
CHINESE = json.loads((PACK / "web/text/zh-messages.json").read_text(encoding="utf-8"))
PROSE = r"\b[a-z]{2,} [a-z]{2,} [a-z]{2,}\b"


def in_node(forms):
    if not shutil.which("node"):
        pytest.skip("no Node.js")
    command = ["node", "--input-type=module", "-e", SCRIPT]
    done = subprocess.run(command, input=json.dumps(forms), cwd=PACK, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def translated(*texts):
    """By the page's own code. None where it would show the English."""
    forms = [with_ids({"text": text}).get("messages", {}).get("text", text) for text in texts]
    return in_node(forms)["texts"]


def templates():
    def words(part):
        if isinstance(part, (tuple, list)):
            return [found for inner in part for found in words(inner)]
        return [part] if isinstance(part, Message) else []

    own = words([(fault.title, fault.impact, fault.fix, fault.special) for fault in CATALOGUE.values()])
    return english() | {message.id: message.template for message in own}


def arguments(template):
    return set(re.findall(r"\{(\w+)\}", template))


def test_every_message_has_a_translation_with_its_arguments_and_no_translation_is_left_over():
    assert {name: arguments(text) for name, text in CHINESE.items()} == {
        name: arguments(text) for name, text in templates().items()
    }
    prose = {name: re.sub("(?m)^    .*", "", text) for name, text in CHINESE.items()}
    assert [name for name, text in prose.items() if re.search(PROSE, text)] == []


def test_every_message_is_said_and_with_just_its_arguments():
    """An argument that the English lacks would also get past the redaction."""
    nodes = [node for _, tree in sentences.sources() for node in ast.walk(tree)]
    named = {node.value for node in nodes if isinstance(node, ast.Constant)}
    assert [name for name in english() if name not in named and not name.startswith("join.")] == []
    calls = [
        node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) in ("say", "saying")
    ]
    assert len(calls) > 200
    for call in calls:
        given = {keyword.arg for keyword in call.keywords}
        choices = (
            [call.args[0].body, call.args[0].orelse] if isinstance(call.args[0], ast.IfExp) else call.args
        )
        for name in (choice.value for choice in choices if isinstance(choice, ast.Constant)):
            wanted = arguments(english()[name])
            assert given - {None} <= wanted if None in given else given == wanted, name


@pytest.mark.parametrize("texts", [sentences.of_faults, sentences.of_machines])
def test_no_sentence_is_missing_or_half_translated(texts):
    said = list(dict.fromkeys(filter(None, texts())))
    for text, chinese in zip(said, translated(*said), strict=True):
        assert chinese and not re.search(PROSE, re.sub("(?m)^    .*", "", chinese)), text


def test_the_redacted_reply_to_every_known_log_is_translated():
    replies = with_ids([as_data(explain(log)) for log in list(LOGS.values())[::5]])
    found = [one for reply in replies for one in reply["findings"]]
    assert len(found) > 80
    forms = [one["messages"][field] for one in found for field in ("title", "impact", "fix")]
    for chinese in in_node(forms)["texts"]:
        assert chinese and not re.search(PROSE, re.sub("(?m)^    .*", "", chinese))


def test_no_sentence_in_the_source_lacks_an_id():
    assert [
        (name, text) for name, tree in sentences.sources() for text in sentences.without_an_id(name, tree)
    ] == []


def test_a_new_sentence_is_noticed_and_stays_readable():
    code = ast.parse('lines.append(f"Feed {cat}."); Reason("cat", "no cat"); Verdict("a", "It is evidence.")')
    assert sorted(sentences.without_an_id("attention/new.py", code)) == ["Feed X7.", "no cat"]
    mixed, unknown = translated(join(" ", [say("job.cancelled"), "Feed it."]), make("cat", "Feed it.", {}))
    assert (mixed, unknown) == ("任务已取消。Feed it.", None)


def test_a_record_whose_arguments_no_longer_fit_is_left_in_english():
    stale = [{"id": "job.failed", "args": {}}, {"id": "constructor", "args": {}}, {"id": "job.failed"}]
    assert in_node(stale)["texts"] == [None] * 3


def test_advice_calls_each_button_what_the_page_calls_it():
    page = in_node([])
    buttons = {
        page["en"][name]: page["zh"][name] for name in ("checkMachine", "forget", "copyReport", "saveScript")
    }
    for name, text in templates().items():
        assert all(buttons[button] in CHINESE[name] for button in buttons if f'"{button}"' in text), name


def test_counts_are_translated_and_commands_and_other_programs_words_are_not():
    def timed(name, seconds):
        steps = {(0, "", n): seconds for n in range(3)}
        return comparison.Variant(name, steps, accelerated=True, compile_seconds=9)

    served = say("attention.served", kernel="Sage 1.0.6", calls=16, total=32)
    counts, command, note, told = translated(
        join("; ", [served, say("attention.exact", calls=16, why=say("reason.keys", count=77))]),
        shell.run(Machine(shell="powershell"), "import failed"),
        explain("KeyError: the {loader} failed. It cannot be loaded.").note,
        comparison.judge(timed("plain", 2), timed("attention", 2), timed("compiled", 1))["recommendation"][
            "text"
        ],
    )
    assert counts == "32 次调用中有 16 次使用 Sage 1.0.6；16 次调用使用精确注意力：77 个键"
    assert command.endswith("\n    import failed") and "Close" not in command
    assert "KeyError: the {loader} failed. It cannot be loaded." in note and "knows" not in note
    assert "编译使每步节省了 50% 的时间。比较基准：“快速注意力”。运行 9 步" in told and "step" not in told
