"""The benchmark's results, and the table that shows them."""

import html
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A workload's results, by column. Those that were not measured are absent.
Row = dict[str, Any]

PLAN_FILE = "model.plan"
# A workload whose name ends so has a dynamic batch and length, and no peers.
DYNAMIC = "-dynamic"
KERNELS = ("matmul", "attention")
# A workload whose name ends so is quantized, and is compared with trt's own FP16.
QUANTIZED = ("-int8", "-fp8", "-int4")


@dataclass
class Settings:
    """What is timed beside the default plan."""

    level: int = 3
    targets: Sequence[str] = ()
    # A folder that another release of trt is installed in.
    baseline: Path | None = None


_PEERS = ("eager_ms", "inductor_ms", "library_ms")
_COLUMNS = {
    "kernels": ("Kernels", "{}"),
    "build_s": ("Build, s", "{:.1f}"),
    "enqueue_us": ("Enqueue, µs", "{:.0f}"),
    "error": ("Error", "{:.1e}"),
    "bound": ("Bound", "{:.1e}"),
    "trt_ms": ("trt, ms", "{:.3f}"),
    "tuned_ms": ("Tuned, ms", "{:.3f}"),
    "tuned_build_s": ("Tuning, s", "{:.1f}"),
    "baseline_ms": ("Baseline, ms", "{:.3f}"),
    "time_ratio": ("Time / baseline's", "{:.3f}"),
    "build_ratio": ("Build / baseline's", "{:.2f}"),
    "fast_ms": ("Fast accumulation, ms", "{:.3f}"),
    "fp16_ms": ("FP16, ms", "{:.3f}"),
    "gain": ("Over FP16", "{:.2f}"),
    "images_per_s": ("Images/s", "{:,.0f}"),
    "eager_ms": ("Eager, ms", "{:.3f}"),
    "inductor_ms": ("Inductor, ms", "{:.3f}"),
    "library_ms": ("cuBLAS or cuDNN, ms", "{:.3f}"),
    "speedup": ("Speed-up", "{:.2f}"),
    "tuned_speedup": ("Tuned", "{:.2f}"),
}


def is_network(name: str) -> bool:
    return not name.startswith(KERNELS) and not name.endswith((DYNAMIC, *QUANTIZED))


def judge(row: Row) -> None:
    """Adds the speed-up over the best peer. A time counts only with a right result."""
    if "trt_ms" not in row:
        return
    if not row["error"] <= row["bound"]:
        row["failure"] = "wrong result"
        row.pop("images_per_s", None)
        return
    if "baseline_ms" in row:
        row["time_ratio"] = row["trt_ms"] / row["baseline_ms"]
    if "fp16_ms" in row:
        row["gain"] = row["fp16_ms"] / row["trt_ms"]
    if peers := [row[peer] for peer in _PEERS if peer in row]:
        row["speedup"] = min(peers) / row["trt_ms"]
        if "tuned_ms" in row:
            row["tuned_speedup"] = min(peers) / row["tuned_ms"]


def markdown(rows: dict[str, Row]) -> str:
    columns = {key: column for key, column in _COLUMNS.items() if _any_has(rows, key)}
    targets = sorted({key for row in rows.values() for key in row if key.startswith("sm_")})
    columns |= {key: (f"{key.removesuffix('_ms')}, ms", "{:.3f}") for key in targets}
    table = [["Workload", *(title for title, _ in columns.values())], ["---"] * (len(columns) + 1)]
    for name, row in rows.items():
        cells = [form.format(row[key]) if key in row else "" for key, (_, form) in columns.items()]
        table.append([name, *cells])
    lines = [f"| {' | '.join(cells)} |" for cells in table] + [""]

    lines += sorted({f"GPU: {row['gpu']}." for row in rows.values() if "gpu" in row})
    networks = [row for name, row in rows.items() if is_network(name)]
    for key, label in ("speedup", "default"), ("tuned_speedup", "tuned"):
        if speedups := [row[key] for row in networks if key in row]:
            count = f"{len(speedups)} of {len(networks)} networks"
            mean = statistics.geometric_mean(speedups)
            lines.append(f"Geometric mean over {count}, {label}: {mean:.2f}.")
    if rates := {name: row["images_per_s"] for name, row in rows.items() if "images_per_s" in row}:
        best = max(rates, key=rates.__getitem__)
        lines.append(f"Most images a second: {rates[best]:,.0f}, by {best}.")
    for name, row in rows.items():
        lines += [f"- {name} has a cliff: {cliff}" for cliff in row.get("cliffs", ())]
        if "failure" in row:
            lines.append(f"- {name} failed: {row['failure'].splitlines()[0][:300]}")
    return "\n".join(lines)


def chart(rows: dict[str, Row]) -> str:
    """The default build's speed-up over the best peer on each network, as SVG."""
    bars = {n: row["speedup"] for n, row in rows.items() if is_network(n) and "speedup" in row}
    left, unit, height = 170, 180, 24 * len(bars) + 34
    parts = [f'<rect width="700" height="{height}" fill="white"/>']
    for i, (name, speedup) in enumerate(bars.items()):
        y, width = 24 * i + 6, round(unit * speedup)
        parts += [
            f'<text x="{left - 8}" y="{y + 14}" text-anchor="end">{html.escape(name)}</text>',
            f'<rect x="{left}" y="{y}" width="{width}" height="18" fill="#3b7dd8"/>',
            f'<text x="{left + max(width, unit) + 6}" y="{y + 14}">{speedup:.2f}</text>',
        ]
    parts += [
        f'<path d="M{left + unit} 0V{height - 24}" stroke="black" stroke-dasharray="4"/>',
        f'<text x="{left + unit}" y="{height - 8}" text-anchor="middle">best peer</text>',
    ]
    style = f'viewBox="0 0 700 {height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {style}>', *parts, "</svg>\n"])


def _any_has(rows: dict[str, Row], key: str) -> bool:
    return any(key in row for row in rows.values())
