"""The manual's commands and snippets run, on small stand-ins for the files that they name."""

import ast
import builtins
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import trt
from engines import Log, build_engine, device_of
from graphs import parse, randn, weights
from support import ROOT, blocks, tool
from trt import _tools

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
TOOLS = "trt-exec", "trt-opt", "trt-translate"


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def commands(page):
    """Other commands build the project, or need a server or a download."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith(TOOLS) and "--plugins" not in line]


def name(page):
    return page.stem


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
    onnx.save(sequences if page.stem == "runtime" else image_model(), "model.onnx")
    for stem in ("classifier", "resnet", "resnet50", "retrained"):
        onnx.save(image_model(), f"{stem}.onnx")
    Path("examples").symlink_to(ROOT / "examples")
    Path("samples").mkdir()
    for stem in ("image", "x", "samples/0"):
        np.save(f"{stem}.npy", randn(1, 3, 224, 224))


@pytest.mark.usefixtures("_files")
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name)
def test_commands(page):
    path = f"{_tools.path('trt-exec').parent}{os.pathsep}{os.environ['PATH']}"
    for command in commands(page):
        command = re.sub("^trt-exec", "trt-exec --duration=0 --warmUp=0", command)
        shell = ["bash", "-o", "pipefail", "-c", command]
        result = subprocess.run(shell, env=os.environ | {"PATH": path}, capture_output=True)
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
        "json": json,
        "logger": logger,
        "matrix": network.add_input("matrix", trt.float32, (2, 3)),
        "model": model,
        "module": torch.nn.ReLU(),
        "network": network,
        "path": Path("timings"),
        "torch": torch,
        "trt": trt,
        "zero": network.add_input("zero", trt.float32, (3,)),
    }
    if "add_function" in block:
        names["x"] = names["matrix"]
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
        pytest.skip(f"the snippet also needs {sorted(missing)}")
    if "optimization_level = 5" in block and names["engine"].target == "host":
        pytest.skip("tuning needs a GPU")
    exec(block, names)
    assert not log.errors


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
