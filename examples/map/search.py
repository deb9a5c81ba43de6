"""Find a minimum by refining the grid around each new best point, while other points still run."""

import orchestrator


def loss(point):
    return (point["x"] - 2.6) ** 2


sweep = orchestrator.map(loss, [{"x": x, "step": 2.0} for x in (0.0, 2.0, 4.0, 6.0)])
best = (float("inf"), None)
for call in sweep.as_completed():
    x = float(call.params["x"])
    step = float(call.params["step"]) / 2
    if call.result() <= best[0]:
        best = (call.result(), x)
        if step > 0.1:
            sweep.add({"x": x + side * step, "step": step} for side in (-1, 0, 1))
print(f"The minimum is near {best[1]:.1f}")
