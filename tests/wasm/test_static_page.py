"""The page that `make web` wrote, in headless Chromium."""

import contextlib
import functools
import http.server
import json
import shutil
import subprocess
import threading

import numpy as np
import pytest
from browsing import PHONE, chromium, configure, download, last_turn, press, visit
from kept_files import FOLDER
from playwright.sync_api import expect
from project import ROOT
from speech import write_wav

LLAMA = FOLDER / "llama-q8_2f.gguf"
DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium("--enable-unsafe-webgpu") as started:
        yield started


@pytest.fixture
def site(tmp_path):
    return shutil.copytree(ROOT / "build/web", tmp_path / "site")


@contextlib.contextmanager
def serve(folder, isolates=False):
    """Gives the port, and the paths of the requests for whole files."""
    paths = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def end_headers(self):
            if isolates:
                self.send_header("Cross-Origin-Opener-Policy", "same-origin")
                self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
            super().end_headers()

        def do_GET(self):
            paths.append(self.path)
            with contextlib.suppress(ConnectionError):
                super().do_GET()

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port, paths
        finally:
            server.shutdown()


def chat(page, text):
    page.get_by_label("Message").fill(text)
    press(page, "Send")
    return last_turn(page)


def test_the_page_chats_as_the_command_does(browser, site, cli, smollm2, tmp_path):
    question, path = "Name three colours, in <b>bold</b>.", tmp_path / "receipt.json"
    cli("chat", "-m", smollm2, "-p", question, "-s", 5, "-n", 16, "--receipt", path)
    receipt = json.loads(path.read_text())
    with serve(site, isolates=True) as (port, _), visit(browser, port) as page:
        page.locator("#model-files").set_input_files(sorted(smollm2.iterdir()))
        expect(page.locator("#device")).to_contain_text("relaxed")
        expect(page.locator("#device")).not_to_contain_text("isolated")
        configure(page, seed=5, max_tokens=16)
        saved = download(chat(page, question), "Save receipt").path()
        assert json.loads(saved.read_text()) == receipt


def test_the_page_accepts_what_an_h100_answered_and_finds_a_changed_token(browser, site, cli, smollm2):
    model = site / "smollm2.gguf"
    cli("convert", smollm2, "--type", "q4_0", "-o", model)
    receipt = json.loads((ROOT / "tests/receipts/smollm2-135m-q4_0.json").read_text())
    with serve(site) as (port, _), visit(browser, port) as page:
        page.locator("#model-files").set_input_files(model)
        expect(page.locator("#open-chooser")).to_have_text(model.name)
        page.evaluate(DROP, ["good.json", json.dumps(receipt)])
        expect(page.locator(".verdict")).to_have_text("Verified")
        expect(page.locator(".passage").first).to_contain_text("Why is the sky blue?")
        receipt["output"][3] = receipt["prompt"][0]
        page.evaluate(DROP, ["changed.json", json.dumps(receipt)])
        expect(page.locator(".verdict")).to_have_text("Not verified")
        expect(page.locator("#receipts")).to_contain_text("The first 3 of")
        expect(page.locator("mark")).to_have_text("<|im_start|>")


def test_chromium_gives_a_golden_hash_and_verifies_the_receipt_of_an_h100(browser, site):
    script = """async ([isa, receipt]) => {
        const { load } = await import("./samebits/samebits.js");
        const model = await load({ shape: "tiny-llama", type: "q4_k_m" }, { isa, threads: 3 });
        const names = await model.check("golden tiny-llama mixed");
        return [model.info.description, names, await model.verify(receipt)];
    }"""
    receipt = (ROOT / "tests/receipts/tiny-llama.json").read_text()
    with serve(site, isolates=True) as (port, _), visit(browser, port) as page:
        for isa in ("relaxed", "generic"):
            device, names, verdict = page.evaluate(script, [isa, receipt])
            assert device.startswith(f"{isa}, 3 threads") and names and verdict["verified"]


ON_WEBGPU = """async ([device, filters]) => {
    const { load } = await import("./samebits/samebits.js");
    const model = await load({ shape: "tiny-llama", type: "q4_k_m" }, { device, threads: 1 });
    const jobs = filters.length ? filters.map(model.check) : [model.generate([1])];
    return [model.info, await Promise.all(jobs.map((job) => job.catch((error) => error.message)))];
}"""


def tamper(site, code):
    with (site / "samebits/gpu.js").open("a") as file:
        file.write(code)


def test_kernels_run_on_the_browsers_webgpu(browser, site):
    """Chromium's adapter is SwiftShader, which cannot compile a whole model's shaders with a software FMA."""
    filters = ["argmax width=257", "gather Q4_K"]
    with serve(site) as (port, _), visit(browser, port) as page:
        info, results = page.evaluate(ON_WEBGPU, ["webgpu", filters])
    assert info["device"] == "webgpu" and "probe passed" in info["description"]
    assert all(isinstance(names, list) and names for names in results), results


def test_the_cpu_stands_in_for_a_gpu_that_fails_its_trial(browser, site):
    tamper(site, 'Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { value: false });')
    with serve(site) as (port, _), visit(browser, port) as page:
        info, [names] = page.evaluate(ON_WEBGPU, ["auto", ["golden tiny-llama q4_k_m"]])
    assert (info["device"], names) == ("cpu", ["golden tiny-llama q4_k_m"])
    assert info["warning"] == "passed over the GPU: it does not fuse its multiply-add"


def test_a_missing_adapter_is_an_error(browser, site):
    tamper(site, "GPU.prototype.requestAdapter = async () => null;")
    with serve(site) as (port, _), visit(browser, port, query="?device=webgpu") as page:
        page.locator("#model-files").set_input_files(LLAMA)
        expect(page.locator("#chooser .error")).to_contain_text("adapter")


def test_a_lost_device_is_an_error(browser, site):
    tamper(
        site,
        """const create = GPUDevice.prototype.createShaderModule;
        let count = 0;
        GPUDevice.prototype.createShaderModule = function (descriptor) {
            if (++count > 3) this.destroy();
            return create.call(this, descriptor);
        };""",
    )
    with serve(site) as (port, _), visit(browser, port) as page:
        _, results = page.evaluate(ON_WEBGPU, ["webgpu", []])
    assert "the WebGPU device was lost" in results[-1]


def test_a_model_is_downloaded_once_until_it_changes(browser, site):
    shutil.copy(LLAMA, site / "m.gguf")
    with serve(site) as (port, paths), visit(browser, port, query="?model=m.gguf", **PHONE) as page:
        device = page.locator("#device")
        expect(device).to_contain_text("1 thread;")
        page.reload()
        expect(device).to_contain_text("from the cache")
        configure(page, max_tokens=3)
        expect(chat(page, "Hello")).to_contain_text("3 tokens")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert paths.count("/m.gguf") == 1

        shutil.copy(FOLDER / "whisper-q8_0.gguf", site / "m.gguf")
        page.reload()
        expect(page.get_by_label("Recording")).to_be_visible()
        press(page, "m.gguf")
        press(page, "Clear cached models")
        expect(page.locator("#chooser")).to_contain_text("The cache is empty")
        press(page, "Load")
        expect(page.locator("#chooser")).to_be_hidden()
        assert paths.count("/m.gguf") == 3


def test_the_page_transcribes(browser, site, cli, tmp_path):
    model = FOLDER / "parakeet-q8_0.gguf"
    sound = write_wav(tmp_path / "sound.wav", (np.arange(12000) ** 2 // 7 % 4096 - 2048) / 8192)
    with serve(site) as (port, _), visit(browser, port) as page:
        page.locator("#model-files").set_input_files(model)
        page.get_by_label("Recording").set_input_files(sound)
        press(page, "Start")
        result = page.locator(".result[aria-busy=false] .transcript")
        assert result.text_content() == cli("transcribe", "-m", model, sound).stdout

        subprocess.run(["sox", sound, tmp_path / "sound.flac"], check=True)
        page.get_by_label("Recording").set_input_files(tmp_path / "sound.flac")
        press(page, "Start")
        expect(page.locator(".result").first).to_contain_text("The browser decoded this file")


def test_a_folder_can_be_chosen_and_a_reply_stopped(browser, site):
    with serve(site) as (port, _), visit(browser, port) as page:
        page.locator("#model-folder").set_input_files(FOLDER / "folder")
        expect(page.locator("#open-chooser")).to_have_text("folder")
        page.locator("#receipt-files").set_input_files(FOLDER / "receipts/folder.json")
        expect(page.locator(".verdict")).to_have_text("Verified")
        press(page, "Done")
        page.get_by_label("Message").fill("Hello")
        page.locator("#send").evaluate("(send) => { send.click(); send.focus(); send.click(); }")
        expect(last_turn(page)).to_contain_text("Stopped.")


def test_a_wrong_or_too_large_model_is_named_and_the_old_one_stays(browser, site):
    with (site / "huge.gguf").open("wb") as file:
        file.truncate(3 << 30)
    with serve(site) as (port, _), visit(browser, port) as page:
        page.locator("#model-files").set_input_files(LLAMA)
        press(page, LLAMA.name)
        causes = {
            "huge.gguf": "too large: its files have 3,072 MiB",
            "no.gguf": "404",
            "icon.svg": "not a GGUF",
        }
        for name, cause in causes.items():
            page.get_by_label("address").fill(f"http://127.0.0.1:{port}/{name}")
            press(page, "Load")
            expect(page.locator("#chooser .error")).to_contain_text(cause)
        press(page, "Close")
        page.evaluate(DROP, ["bad.json", "{"])
        expect(page.locator("#receipts .error")).to_contain_text("JSON")
        press(page, "Done")
        configure(page, max_tokens=3)
        expect(chat(page, "Hello")).to_contain_text("3 tokens")
