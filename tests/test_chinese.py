"""Nothing that the pack says in the page is left in English."""

import json
import re
import shutil
import subprocess

import pytest

from accelguard.diagnostics import comparison
from accelguard.diagnostics.explain import explain
from support import sentences
from support.doctor import PACK

SCRIPT = """
import { readFileSync } from "node:fs";
import { en } from "./web/text/en.js";
import { translator } from "./web/text/translate.js";
import { zh } from "./web/text/zh.js";
import { zhServer } from "./web/text/zh-server.js";
const [translate, missing] = [translator(zhServer), new Set()];
const texts = JSON.parse(readFileSync(0, "utf8")).map((text) => translate(text, (piece) => missing.add(piece)));
console.log(JSON.stringify({ texts, missing: [...missing], table: zhServer, en, zh }));
"""


def translated(texts):
    if not shutil.which("node"):
        pytest.skip("no Node.js")
    command = ["node", "--input-type=module", "-e", SCRIPT]
    done = subprocess.run(
        command, input=json.dumps(list(texts)), cwd=PACK, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("texts", [sentences.of_faults, sentences.of_machines, sentences.in_the_source])
def test_no_sentence_is_missing_or_half_translated(texts):
    result = translated(list(dict.fromkeys(texts())))
    assert result["missing"] == []
    prose = [line for text in result["texts"] for line in text.split("\n") if not line.startswith("    ")]
    assert [line for line in prose if re.search(r"\b[a-z]{2,} [a-z]{2,} [a-z]{2,}\b", line)] == []


def test_a_new_sentence_is_noticed_and_stays_readable():
    result = translated(["Restart ComfyUI. Then feed the cat."])
    assert (result["missing"], result["texts"]) == (
        ["Then feed the cat."],
        ["请重启 ComfyUI。Then feed the cat."],
    )


def test_advice_calls_each_button_what_the_page_calls_it_and_keeps_every_part():
    result = translated([])
    buttons = {
        result["en"][name]: result["zh"][name]
        for name in ("checkAgain", "forget", "copyReport", "saveScript")
    }
    for english, chinese in result["table"].items():
        assert all(buttons[name] in chinese for name in buttons if f'"{name}"' in english), english
        assert set(re.findall(r"\{(\d)", chinese)) == set(map(str, range(english.count("{}")))), english


def test_counts_are_translated_and_commands_and_other_programs_words_are_not():
    def timed(name, seconds):
        return comparison.Variant(
            name, {(0, "", n): seconds for n in range(3)}, accelerated=True, compile_seconds=9
        )

    advice = comparison.judge(timed("plain", 2), timed("attention", 2), timed("compiled", 1))[
        "recommendation"
    ]
    texts = [
        "Sage 1.0.6 on 16 of 32 calls; 16 exact: 77 keys",
        "Close ComfyUI and run this in PowerShell:\n    import failed",
        explain("KeyError: the loader failed. It cannot be loaded.").note,
        advice["text"],
    ]
    counts, command, note, told = translated(texts)["texts"]
    assert counts == "32 次调用中有 16 次使用 Sage 1.0.6；16 次调用使用精确注意力：77 个键"
    assert (
        command.endswith("\n    import failed")
        and "KeyError: the loader failed. It cannot be loaded." in note
    )
    assert "编译使每步节省了 50% 的时间。运行 9 步" in told and told.isascii() is False and "step" not in told
