"""Runs clang-tidy on the files whose content has not passed before.

A changed header is checked through one source that includes it, not through all.
Usage: tidy.py BUILD_FOLDER, after a build.
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "trt-tidy"


@cache
def settings() -> bytes:
    return subprocess.check_output([TIDY, "--dump-config"], cwd=ROOT)


@cache
def stamp(file: Path) -> Path:
    return PASSED / hashlib.sha256(settings() + file.read_bytes()).hexdigest()


def translation_units(build: Path) -> dict[Path, set[Path]]:
    """Each source of the project, with itself and the project's headers that it includes."""

    @cache
    def own_file(name: str) -> Path | None:
        file = (build / name).resolve()
        foreign = not file.is_relative_to(ROOT) or file.is_relative_to(ROOT / ".venv")
        return None if foreign or file.is_relative_to(build) or not file.exists() else file

    commands = json.loads((build / "compile_commands.json").read_text())
    sources = {own_file(command["file"]) for command in commands}
    units: dict[Path, set[Path]] = {}
    for record in subprocess.check_output(["ninja", "-t", "deps"], cwd=build).split(b"\n\n"):
        names = record.decode().splitlines()[1:]
        files = {file for name in names if (file := own_file(name.strip()))}
        units |= {source: files for source in files if source in sources}
    return units


def choose(units: dict[Path, set[Path]]) -> list[Path]:
    """Enough sources to cover every file that has not passed."""
    chosen = [source for source in units if not stamp(source).exists()]
    covered = {file for source in chosen for file in units[source]}
    for source, files in units.items():
        if any(not stamp(file).exists() for file in files - covered):
            chosen.append(source)
            covered |= files
    return chosen


def build_plugin(build: Path) -> Path:
    """TidyScope.cpp says why clang-tidy is several times as fast with it."""
    plugin, source = build / "TidyScope.so", ROOT / "scripts" / "TidyScope.cpp"
    headers = subprocess.check_output(["llvm-config-22", "--includedir"], text=True).strip()
    compiler = ["clang++-22", "-std=c++17", "-shared", "-fPIC", "-isystem", headers]
    subprocess.run([*compiler, source, "-o", plugin], check=True)
    return plugin


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    units = translation_units(build)
    sources = choose(units)
    print(f"clang-tidy: checking {len(sources)} of {len(units)} sources", flush=True)
    if not sources:
        return 0
    PASSED.mkdir(parents=True, exist_ok=True)
    command = [TIDY, "--quiet", f"--load={build_plugin(build)}", f"-p={build}"]

    def passes(source: Path) -> bool:
        stamps = [stamp(file) for file in units[source]]
        result = subprocess.run([*command, source], capture_output=True)
        if result.returncode:
            print((result.stdout + result.stderr).decode(), flush=True)
            return False
        for passed in stamps:
            passed.touch()
        return True

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return int(False in list(pool.map(passes, sources)))


if __name__ == "__main__":
    sys.exit(main())
