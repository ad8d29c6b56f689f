"""The benchmark's results, and the table that shows them."""

import statistics
from typing import Any

# A workload's results, by column. Those that were not measured are absent.
Row = dict[str, Any]

PLAN_FILE = "model.plan"
# Tells the workers the optimization level.
LEVEL_VARIABLE = "TRT_BENCH_LEVEL"

_PEERS = ("eager_ms", "inductor_ms", "cublas_ms")
_COLUMNS = {
    "kernels": ("Kernels", "{}"),
    "build_s": ("Build, s", "{:.1f}"),
    "error": ("Error", "{:.1e}"),
    "bound": ("Bound", "{:.1e}"),
    "trt_ms": ("trt, ms", "{:.3f}"),
    "tuned_ms": ("Tuned, ms", "{:.3f}"),
    "tuned_build_s": ("Tuning, s", "{:.1f}"),
    "eager_ms": ("Eager, ms", "{:.3f}"),
    "inductor_ms": ("Inductor, ms", "{:.3f}"),
    "cublas_ms": ("cuBLAS, ms", "{:.3f}"),
    "speedup": ("Speed-up", "{:.2f}"),
    "tuned_speedup": ("Tuned", "{:.2f}"),
}


def judge(row: Row) -> None:
    """Adds the speed-up over the best peer. A time counts only with a right result."""
    if "trt_ms" not in row:
        return
    if not row["error"] <= row["bound"]:
        row["failure"] = "wrong result"
    elif peers := [row[peer] for peer in _PEERS if peer in row]:
        row["speedup"] = min(peers) / row["trt_ms"]
        if "tuned_ms" in row:
            row["tuned_speedup"] = min(peers) / row["tuned_ms"]


def markdown(rows: dict[str, Row]) -> str:
    columns = {key: column for key, column in _COLUMNS.items() if _any_has(rows, key)}
    table = [["Workload", *(title for title, _ in columns.values())], ["---"] * (len(columns) + 1)]
    for name, row in rows.items():
        cells = [form.format(row[key]) if key in row else "" for key, (_, form) in columns.items()]
        table.append([name, *cells])
    lines = [f"| {' | '.join(cells)} |" for cells in table] + [""]

    lines += sorted({f"GPU: {row['gpu']}." for row in rows.values() if "gpu" in row})
    networks = [row for name, row in rows.items() if not name.startswith("matmul")]
    for key, label in ("speedup", "default"), ("tuned_speedup", "tuned"):
        if speedups := [row[key] for row in networks if key in row]:
            count = f"{len(speedups)} of {len(networks)} networks"
            mean = statistics.geometric_mean(speedups)
            lines.append(f"Geometric mean over {count}, {label}: {mean:.2f}.")
    for name, row in rows.items():
        if "failure" in row:
            lines.append(f"- {name} failed: {row['failure'].splitlines()[0][:300]}")
    return "\n".join(lines)


def _any_has(rows: dict[str, Row], key: str) -> bool:
    return any(key in row for row in rows.values())
