"""The HTML report, as a headless browser shows it."""

import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import onnx
import pytest

import trt
from graphs import network, parse, randn, weights
from support import build, tool

MARKUP = """</script><img src=x onerror="document.title='broken'"><!-- @DATA@ &amp; é"""


class Document(HTMLParser):
    """The tree of a serialized DOM, whose only elements without an end tag are `meta`."""

    def __init__(self, text):
        super().__init__()
        self._builder = TreeBuilder()
        self.feed(text)
        self.root = self._builder.close()

    def handle_starttag(self, tag, attributes):
        if tag != "meta":
            self._builder.start(tag, dict(attributes))

    def handle_endtag(self, tag):
        self._builder.end(tag)

    def handle_data(self, text):
        self._builder.data(text)

    def __getitem__(self, identifier):
        return self.root.find(f".//*[@id='{identifier}']")

    def text(self, identifier):
        return "".join(self[identifier].itertext())

    def table(self, identifier):
        head, *rows = (["".join(c.itertext()) for c in row] for row in self[identifier].iter("tr"))
        return [dict(zip(head, row, strict=True)) for row in rows]


def show(path, script=""):
    """Opens a report with no network, runs `script` in it, and returns what it then holds."""
    browser = shutil.which("chromium-headless-shell") or pytest.skip("needs a headless Chromium")
    page = path.with_name("shown.html")
    page.write_bytes(path.read_bytes() + f"<script>{script}</script>".encode())
    flags = ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr"]
    command = [browser, *flags, "--dump-dom", page.as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    assert "CONSOLE" not in result.stderr, result.stderr
    return Document(result.stdout)


@pytest.fixture
def inputs():
    return {"x": randn(64, 32)}


@pytest.fixture
def model(inputs):
    """Two products with their epilogues, a reduction, and a transpose that joins nothing."""
    body = """p = MatMul(x, w)  r = Relu(p)  q = MatMul(r, w)  s = Softmax(q)
              a = MatMul(s, w)  y = Add(a, r)  t = Transpose(x)"""
    model = network(body, inputs, dims={"x": ("N", 32)}, w=weights(32, 32, fan_in=32))
    model.graph.node[3].name = MARKUP
    return model


def test_the_page_describes_the_run(target, model, inputs, tmp_path):
    compiled = build(model, target)
    compiled.save_report(tmp_path / "report.html", inputs)
    click = "[...document.querySelectorAll('td')].find(c => c.textContent.includes('img')).click()"
    page = show(tmp_path / "report.html", click)

    rows = page.table("launches")
    assert [row["Nodes"] for row in rows] == [name for name, _ in compiled.layers]
    index = {name: i for i, row in enumerate(rows) for name in row["Nodes"].split(" + ")}
    assert rows[index["node_q"]]["Precision"] == ("FP32" if target == "host" else "TF32")
    assert rows[index["node_q"]]["Result"] == "FP32 64\N{MULTIPLICATION SIGN}32"
    assert all(float(row["Time"].split()[0]) > 0 for row in rows)
    assert ("Of the roofline" in rows[0]) == (target != "host")

    edges = {(int(e.get("data-from")), int(e.get("data-to"))) for e in page["graph"].iter("path")}
    flow = [("node_r", "node_q"), ("node_q", MARKUP), (MARKUP, "node_y"), ("node_r", "node_y")]
    assert edges == {(index[source], index[reader]) for source, reader in flow}
    assert [row["Nodes"] for row in page.table("unfused")] == ["node_t"]
    assert len([*page["memory"].iter("rect")]) == 3

    assert MARKUP in page.text("details")
    assert page.root.find(".//img") is None


def test_trt_exec_reports_launches_after_a_read_back(tmp_path):
    text = """(float[64] x) => (float[1, K] y) {
        i = NonZero(x)  f = Cast<to = 1>(i)  y = Softmax(f) }"""
    onnx.save(parse(text), tmp_path / "model.onnx")
    report = tmp_path / "a report.html"
    flags = "--target=host", "--duration=0", "--warmUp=0", f"--exportReport={report}"
    tool("trt-exec", f"--onnx={tmp_path}/model.onnx", *flags)
    page = show(report)
    assert "Softmax" in page.table("launches")[-1]["Nodes"]
    assert "depend on data" in page.text("graph-summary")


def test_a_failed_run_leaves_no_file(model, tmp_path):
    with pytest.raises(trt.Error, match="expects float32"):
        build(model, "host").save_report(tmp_path / "report.html", {"x": np.zeros((2, 32))})
    assert not [*tmp_path.iterdir()]
