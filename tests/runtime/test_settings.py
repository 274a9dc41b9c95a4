"""The switches: stored, and set by the environment."""

import pytest

from accelguard.store import forget_all, settings

DEFAULTS = dict.fromkeys(["enabled", "shield", "resume"], True)
DEFAULTS |= dict.fromkeys(["attention", "compile", "vae", "restart"], False)


def test_a_change_is_stored_and_outlasts_forgetting(home):
    assert settings.read() == DEFAULTS
    assert settings.change(shield=False) and settings.change(vae=True)
    forget_all()
    assert settings.read() == DEFAULTS | {"shield": False, "vae": True}
    (home / "settings.json").write_text('{"format": 1, "shield": "no", "compile": true}')
    assert settings.read() == DEFAULTS | {"compile": True}


@pytest.mark.parametrize(
    "value", ["attention,compile", '"Attention, compile" ', "compile attention atention"]
)
def test_the_variables_win_as_people_type_them(monkeypatch, value):
    settings.change(vae=True)
    monkeypatch.setenv(settings.EVERYWHERE, value)
    monkeypatch.setenv("ACCELGUARD_SHIELD", "0 ")
    assert settings.read() == DEFAULTS | {"shield": False, "attention": True, "compile": True}
    assert settings.unknown_words() == ["atention"] * ("atention" in value)
