"""Run Compare through its routes."""


def ended(comfy):
    comfy.wait_until(lambda: comfy.get("/accelguard/compare")["state"] != "running", 400)
    return comfy.get("/accelguard/compare")


def compared(comfy, graph):
    comfy.post("/accelguard/compare", {"prompt": graph})
    state = ended(comfy)
    assert state["state"] == "done", state
    return state["result"]
