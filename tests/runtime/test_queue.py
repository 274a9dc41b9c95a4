"""The stored queue and steps, format 1, as their files are."""

import zlib

from accelguard.store import queue, steps

JOB = """{"format": 1, "job": "a", "time": 1798600000.0, "order": [1798590000.0, 3], "prompt": {"1": {}},
"extra": {"client_id": "c"}, "outputs": ["1"], "lacks_keys": false}"""
LOG = """
{"began": {"boot_id": "", "booted": 0, "memory_kills": 0}}
{"place": {"node": "2", "node_type": "SaveImage", "step": 0, "steps": 0}}
{"shown": {"images": []}, "files": {"/out/a_00001_.png": 5}}
{"place": {"node": "1", "node_type": "KSampler", "step": 3, "steps": 6}}
{"using": "attention"}
{"place": {"node": "1", "no
"""
HEAD = b'{"given": [1, 2], "parts": [{"shape": [1], "dtype": "float32", "size": 4}],'
HEAD += b' "clean": true, "format": 1}\n'


def test_a_stored_job_opens_as_far_as_its_log_is_whole(tmp_path):
    (tmp_path / "job.json").write_text(JOB)
    (tmp_path / "progress.log").write_text(LOG)
    kept = queue.KeptJob(tmp_path)
    progress = kept.progress()
    assert (kept.read().outputs, kept.read().extra) == (["1"], {"client_id": "c"})
    assert (progress.place.step, progress.using, progress.done) == (3, ["attention"], {"2": {"images": []}})
    assert progress.running is not None and progress.files == {"2": {"/out/a_00001_.png": 5}}


def test_a_stored_pass_opens_and_no_damage_to_it_goes_unseen(tmp_path):
    whole = HEAD + b"\0\0\x80?"
    whole += zlib.crc32(whole).to_bytes(4, "big")
    (file := tmp_path / "00000.pass").write_bytes(whole)
    described, (data,) = steps.read(file)
    assert (described.given, data.cast("f")[0]) == ([1, 2], 1.0)
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            file.write_bytes(damaged)
            assert steps.read(file) is None
