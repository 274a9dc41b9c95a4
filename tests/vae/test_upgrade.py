"""State folders as earlier releases left them: the tiny VAE worked at 16 pixels, and crashed at 512.

Each release wrote its own, with "here" for the machine's fingerprint. Only the paths in the trace were cut.
"""

import json
import shutil
import time
from pathlib import Path

import pytest

from accelguard.runtime import background
from accelguard.runtime.guard import GuardError
from accelguard.store import journal
from accelguard.vae import history
from support.tiny_vae import Decode, guarded


@pytest.mark.parametrize("release", ["56f4320", "15403d5"])
def test_the_trial_the_sizes_and_the_crash_of_an_earlier_release_still_count(release, home, monkeypatch):
    shutil.copytree(Path(__file__).parent / "stored_by" / release, home)
    (crash,) = (json.loads(path.read_text()) for path in home.glob("crashes/*"))
    monkeypatch.setattr(time, "time", lambda: crash["noticed"] + 60)
    monkeypatch.setattr(history, "_environment", lambda device: "here")
    monkeypatch.setattr(background, "start", lambda task: pytest.fail("The trial was held again."))

    (told,) = journal.earlier_crashes()
    assert told.id == "native-crash"
    assert crash["label"] in told.evidence and crash["evidence"] in told.evidence
    assert guarded(Decode(16))[1].summary == "Decode: as usual (float16 on cpu), tried."
    with pytest.raises(GuardError, match="Segmentation fault"):
        guarded(large := Decode(512), step="native")
    assert large.ran == [] and not list(home.rglob("*.aside"))
