import random
import time

import pytest

from accelguard.diagnostics.explain import explain
from accelguard.diagnostics.report import as_markdown
from accelguard.faults import CATALOGUE
from support.logs import LOGS, named

WORDS = [words for fault in CATALOGUE.values() for sign in fault.signs for words in sign.words]
FILLERS = {
    "one letter": "a",
    "short lines": "a\n",
    "spaces": " ",
    "prefixes": "> 12:00 > \n",
    "escapes": "\x1b[1;",
    "paths": "C:\\Users\\a b\\/home/a/python ",
    "frames": ' File "x/triton/runtime/cache.py", line 1, in f Error: [Errno ',
    "boxed frames": "a.py" + " ?" * 90 + ":1 in a.py Error: [Errno \n",
    "wrapped messages": "Error: " * 20 + "\na b ",
    "workflow": '"class_type" "widgets_values":["\\',
    "jobs": "got prompt\nptxas info : exit code 0\n",
    "every sign, quoted": "".join(f'raise Error("{words}")\n' for words in WORDS),
    "every sign, one line": " ".join(WORDS) + " \U0001f600",
}


@pytest.mark.parametrize("filler", FILLERS)
def test_no_text_is_slow(filler):
    text = FILLERS[filler] * (2_000_000 // len(FILLERS[filler]))
    start = time.process_time()
    as_markdown(explain(text))
    # A quadratic step would take minutes.
    assert time.process_time() - start < 15


def test_a_fault_in_the_middle_of_ten_megabytes_of_decoys():
    filler = f"{LOGS['none-wrong-vae']}\n{LOGS['none-harmless-triton-warning']}\n" * 7000
    text = f"{filler}{LOGS['ptxas-0xc0000142']}\n{filler}"
    assert len(text) > 10_000_000
    assert named(explain(text)) == ["ptxas-failed"]


def test_shuffled_scraps_of_logs_always_give_a_report():
    chance = random.Random(4)
    whole = "\n".join(LOGS.values())
    for _ in range(150):
        starts = (chance.randrange(len(whole)) for _ in range(8))
        text = chance.choice(["", "\n", "\0", "\ud800"]).join(whole[at : at + 150] for at in starts)
        assert as_markdown(explain(text)).encode().startswith(b"## AccelGuard report")
