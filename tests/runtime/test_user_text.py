"""The user's text, as errors quote it."""

import html
import json
import time
from urllib.parse import quote

import pytest

from accelguard.faults import finding
from accelguard.runtime.status import Status
from accelguard.runtime.user_text import UserText
from support.logs import LOGS

CHINESE = "\u6211\u7684\u90bb\u5c45\u5728\u82b1\u56ed\u91cc"
TEXTS = [
    CHINESE,
    "1girl,solo,long_hair",
    "cat",
    "\u732b",
    "black",
    'Ann\'s "garden" <at> dusk,\n\tin Z\u00fcrich \U0001f600',
    "\u043c\u043e\u044f \u0441\u043e\u0441\u0435\u0434\u043a\u0430",
    r"D:\new\tax returns",
]
QUOTINGS = [str, repr, ascii, json.dumps, html.escape, quote, str.upper, lambda text: repr(repr(text))]


@pytest.mark.parametrize("text", TEXTS)
def test_the_whole_goes_however_it_is_escaped(text):
    for quoting in (*QUOTINGS, lambda text: str(text.encode())[1:], lambda text: " ".join(text.split())):
        left = UserText([text]).cut(f"ValueError: cannot draw {quoting(text)} (code 7)")
        assert "".join(filter(str.isalnum, left)) == "ValueErrorcannotdrawtextcode7", left


@pytest.mark.parametrize(
    ("message", "left"),
    [
        ("too long: 'a portrait of my neighb...'", "too long: '<text>...'"),
        ("too long: 'a portr ... in her garden'", "too long: '<text> ... <text>'"),
        ("... bour Annabelle in her", "... <text>"),
        ("no embedding for annabelle", "no embedding for <text>"),
        ("KeyError: 'long_hair'", "KeyError: '<text>'"),
        ("KeyError: 'light'", "KeyError: '<text>'"),
        ("['solo', '1girl']", "['<text>', '<text>']"),
        (f"\u65e0\u6cd5\u7ed8\u5236{CHINESE[2:4]}", "\u65e0\u6cd5\u7ed8\u5236<text>"),
    ],
)
def test_a_part_goes(message, left):
    texts = ["a portrait of my neighbour Annabelle in her garden, light", *TEXTS[:2]]
    assert UserText(texts).cut(message) == left == UserText([*texts, "text"]).cut(left)


def test_words_that_an_error_only_shares_with_the_text_stay():
    typed = UserText(
        ["an image of a memory, with the size of a model that is not in the file", "", ", ", "1"]
    )
    message = "CUDA out of memory. The size of tensor a (1) is not the model's"
    assert typed.cut(message) == message


def test_a_guards_own_summary_stays():
    status = Status(
        "attention", "working", "Sage on 8 of 8 calls", (finding("attention-range-empty", "none"),)
    )
    assert UserText(["sage"]).cut_status(status) == status


def test_a_book_of_a_prompt_is_no_burden():
    book, start = " ".join(LOGS.values())[:100_000], time.process_time()
    assert UserText([book]).cut(f"zzz {book[500:5000]}").startswith("zzz ")
    assert time.process_time() - start < 10
