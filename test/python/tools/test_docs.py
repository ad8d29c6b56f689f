"""The manual's commands and snippets run, on small stand-ins for the files that they name."""

import ast
import builtins
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import trt
from engines import Log, build_engine, device_of
from graphs import parse, randn, weights
from support import ROOT, blocks, mock_cuda_runtime, tool
from trt import _tools

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
TOOLS = "trt-exec", "trt-opt", "trt-translate"
# Other commands build the project, or need a server or a download.
COMMANDS = *TOOLS, "c++", "trt-dropin polygraphy"
BIN = Path(sys.executable).parent


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith(COMMANDS)]


def name(page):
    return page.stem


def guides():
    table = re.search(r"^\| Guides \| \|\n((?:\|.*\n)+)", prose(ROOT / "README.md"), re.M)[1]
    return [ROOT / link for link in re.findall(r"\]\((\S+)\)", table)]


def opening(page):
    """The language and the code of a page's first block."""
    language = re.search(r"^```(\w+)", page.read_text(), re.M)[1]
    return language, blocks(page, language)[0]


def image_model():
    text = """(float[N, 3, 224, 224] x) => (float[N, 8] y) {
        c = Conv<strides = [16, 16]>(x, w)  p = GlobalAveragePool(c)  f = Flatten(p)
        y = Gemm(f, v, b) }"""
    model = parse(text, w=weights(8, 3, 3, 3, fan_in=27), v=weights(8, 8, fan_in=8), b=randn(8))
    model.graph.node[0].name, model.graph.node[3].name = "/stem/Conv", "/head/Gemm"
    model.graph.node[3].input[2] = model.graph.initializer[2].name = "fc.bias"
    return model


@pytest.fixture
def _files(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sequences = parse("(float[N, L] x) => (float[N, L] y) { y = Softmax(x) }")
    onnx.save(sequences, "bert.onnx")
    onnx.save(sequences if page.stem in ("engines", "runtime") else image_model(), "model.onnx")
    for stem in ("classifier", "resnet", "resnet50", "retrained"):
        onnx.save(image_model(), f"{stem}.onnx")
    repeat = f"y = Repeat<count = 2, on_gpu = {torch.cuda.is_available():d}>(x)"
    onnx.save(parse(f"(float[2, 3] x) => (float[4, 3] y) {{ {repeat} }}"), "repeat.onnx")
    for folder in ("examples", "include"):
        Path(folder).symlink_to(ROOT / folder)
    Path("build").symlink_to(Path(trt.__file__).parent)
    Path("samples").mkdir()
    for stem in ("image", "x", "samples/0"):
        np.save(f"{stem}.npy", randn(1, 3, 224, 224))


@pytest.mark.usefixtures("_files")
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name)
def test_commands(page):
    path = os.pathsep.join(map(str, [_tools.path("trt-exec").parent, BIN, os.environ["PATH"]]))
    for command in commands(page):
        mock = mock_cuda_runtime(Path.cwd()) if "polygraphy" in command else {}
        env = os.environ | {"PATH": path} | mock
        command = re.sub("^trt-dropin", "python -m trt.dropin", command)
        command = re.sub("^trt-exec", "trt-exec --duration=0 --warmUp=0", command)
        shell = ["bash", "-o", "pipefail", "-c", command]
        result = subprocess.run(shell, env=env, capture_output=True)
        assert result.returncode == 0, f"{command}\n{result.stderr.decode()}"


def surroundings(page, block, logger):
    """The objects that a snippet takes for granted."""
    builder = trt.Builder(logger)
    network = builder.create_network()
    assert trt.OnnxParser(network, logger).parse_from_file("model.onnx")
    model = trt.compile("model.onnx")
    flags = trt.BuilderFlag.REFIT, trt.BuilderFlag.WEIGHT_STREAMING
    engine = build_engine(image_model(), model.target, *flags, log=logger)
    array = randn(4, 16) if page.stem == "runtime" else randn(1, 3, 224, 224)
    names = {
        "array": randn(8) if "fc.bias" in block else array,
        "builder": builder,
        "config": builder.create_builder_config(),
        "count": network.add_constant((), np.int32([2])).get_output(0),
        "cuda_tensor": torch.tensor(array, device=device_of(engine)),
        "engine": engine,
        "inputs": {"x": array},
        "json": json,
        "logger": logger,
        "model": model,
        "module": torch.nn.ReLU(),
        "network": network,
        "path": Path("timings"),
        "torch": torch,
        "trt": trt,
    }
    if "add_loop" in block:
        names["matrix"] = network.add_input("matrix", trt.float32, (2, 3))
        names["zero"] = network.add_input("zero", trt.float32, (3,))
    if "add_function" in block:
        names["x"] = network.add_input("matrix", trt.float32, (2, 3))
    if "check_faults()" in block and page.stem == "runtime":
        names["x"] = names["cuda_tensor"]
    if "inspector" in block:
        names["context"] = engine.create_execution_context()
    return names


def free_names(block):
    nodes = list(ast.walk(ast.parse(block)))
    bound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    bound |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    bound |= {n.name for n in nodes if isinstance(n, ast.ClassDef)}
    return {n.id for n in nodes if isinstance(n, ast.Name)} - bound - set(dir(builtins))


SNIPPETS = [
    pytest.param(page, block, id=f"{page.stem}-{index}")
    for page in PAGES
    # These two have tests of their own.
    if page.stem not in ("getting-started", "multi-device")
    for index, block in enumerate(blocks(page, "python"))
    # These would change the process for later tests.
    if "dropin.install" not in block and "register_" not in block
]


@pytest.mark.usefixtures("_files")
@pytest.mark.parametrize(("page", "block"), SNIPPETS)
def test_snippets(page, block):
    log = Log()
    names = surroundings(page, block, log)
    if missing := free_names(block) - names.keys():
        opens_a_guide = page in guides() and opening(page) == ("python", block)
        assert not opens_a_guide, f"the opening block needs {sorted(missing)}"
        pytest.skip(f"the snippet also needs {sorted(missing)}")
    if "optimization_level = 5" in block and names["engine"].target == "host":
        pytest.skip("tuning needs a GPU")
    exec(block, names)
    assert not log.errors
    assert names.get("plan", b"") is not None


@pytest.mark.usefixtures("_files")
@pytest.mark.parametrize("page", [ROOT / "docs/getting-started.md"], ids=name)
def test_the_first_steps_are_one_program(page):
    names = {}
    exec("".join(blocks(page, "python")), names)
    assert names["error"] < 3e-3


@pytest.mark.skipif(not (BIN / "mpiexec").exists(), reason="needs the package mpich")
def test_the_program_for_two_ranks(tmp_path):
    program = tmp_path / "all_reduce.py"
    program.write_text(opening(ROOT / "docs/multi-device.md")[1])
    command = [BIN / "mpiexec", "-n", "2", sys.executable, program]
    job = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert job.stdout.count("[2. 2. 2. 2.]") == 2, job.stderr


def test_each_guide_opens_with_a_block_that_runs():
    # test_generation.py and test_onnxruntime_provider.py run the blocks of these.
    for page in (page for page in guides() if page.stem not in ("generation", "serving")):
        language, block = opening(page)
        is_snippet = any(snippet.values == (page, block) for snippet in SNIPPETS)
        is_command = language == "sh" and block.startswith(COMMANDS)
        assert is_snippet or is_command or page.stem == "multi-device", page.name


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        linked = page.parent / file if file else page
        assert linked.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(linked), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_paths_that_are_named_exist(page):
    folders = "bench|examples|include|lib|python|scripts|test"
    paths = re.findall(rf"[` ]((?:{folders})/[\w/.-]*\w)", page.read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_every_flag_is_documented():
    flags = {
        f for name in TOOLS[::2] for f in re.findall(r"^ +(--[\w-]+)", tool(name, "--help"), re.M)
    }
    named = set(re.findall(r"--[\w-]+", (ROOT / "docs/tools.md").read_text()))
    assert flags - named <= {"--help-list"}


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    assert [p.name for p in PAGES[1:] if f"({p.relative_to(ROOT)})" not in readme] == []


def test_the_flags_and_make_targets_that_are_named_exist():
    flags = {f for name in TOOLS for f in re.findall(r"--[\w-]+", tool(name, "--help-hidden"))}
    targets = set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))
    # The flags of this page are a script's.
    for page in (page for page in PAGES if page.stem != "random-graphs"):
        named = set(re.findall(r"`(--[\w-]+)", prose(page)))
        assert not named - flags, page.name
        named = set(re.findall(r"(?:^|`)make ([a-z-]+)(?:`| +[#&A-Z])", page.read_text(), re.M))
        assert not named - targets, page.name
