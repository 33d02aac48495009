"""The stages for Ray Data, on a cluster of two workers. Run it through scripts/loopback_only.sh.

SAMEBITS_REAL_RAY=1 embeds with a real model from the hub's cache. SAMEBITS_RAY_GPU names a GPU for workers.
"""

import dataclasses
import os
import random
import signal
from pathlib import Path

# Ray reads these on import. They keep it on the loopback address, and from reporting usage.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
import samebits
import samebits.ray
from embedding import REAL, assert_same_bits, embed, write_tiny_bert
from embedding_texts import SENTENCE
from media_fixtures import SHORT
from mock_hub import REPOSITORY
from real_models import download

COUNT = 5000
TEXTS = [" ".join([str(i), *random.Random(i).choices(SENTENCE.split(), k=i % 9)]) for i in range(COUNT)]
TABLE = pa.table({"id": range(COUNT), "text": TEXTS})
GPU = os.environ.get("SAMEBITS_RAY_GPU")
PLACED = {"ray_options": {"num_gpus": 0.25}, "load_options": {"device": GPU}} if GPU else {}


@pytest.fixture(scope="module", autouse=True)
def cluster():
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, (
        "Ray may query the clouds' metadata services: run this through scripts/loopback_only.sh"
    )
    with pytest.MonkeyPatch.context() as patch:
        # Even without a dashboard and usage reports, this process would query the clouds' metadata services.
        patch.setattr(ray._private.node.Node, "start_api_server", lambda *_, **__: None)
        patch.setenv("PYTHONPATH", os.path.dirname(samebits.__path__[0]))
        # By default workers have so low a priority that they starve beside other tests.
        patch.setenv("RAY_worker_niceness", "0")
        # Starting workers is most of these tests' time.
        patch.setenv("RAY_idle_worker_killing_time_threshold_ms", "600000")
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        ray.init(
            "local",
            num_cpus=2,
            num_gpus=1 if GPU else 0,
            resources={"TPU": 0},
            object_store_memory=200 << 20,
            include_dashboard=False,
            log_to_driver=False,
        )
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.wait_for_min_actors_s = 600  # else the first worker may do it all before the second is up
    yield
    ray.shutdown()


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    if os.environ.get("SAMEBITS_REAL_RAY"):
        return download(REAL["minilm"])
    return write_tiny_bert(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def vectors(cli, encoder):
    """Of a single process."""
    expected = embed(cli, encoder, TEXTS, "-t", 1)
    assert len(np.unique(expected, axis=0)) == COUNT
    return expected


def table_of(dataset):
    return pa.concat_tables(dataset.iter_batches(batch_size=None, batch_format="pyarrow")).sort_by("id")


def check_vectors(table, vectors):
    assert table.select(["id", "text"]).equals(TABLE)
    assert table.schema.field("embedding").type == pa.list_(pa.float32(), vectors.shape[1])
    assert_same_bits(np.stack(table["embedding"].to_numpy()), vectors)


def blocks_of(table, rows):
    return ray.data.from_arrow([table[first : first + rows] for first in range(0, len(table), rows)])


@pytest.fixture
def watch(monkeypatch, tmp_path):
    """Has workers note their process ids at each load and batch. One kills itself in batch `fatal_batch`."""

    def start(fatal_batch=None):
        class Watched(samebits.ray._Worker):
            def __init__(self, job):
                super().__init__(job)
                self.batches = 0
                self.note("loads")

            def note(self, name):
                with open(tmp_path / name, "a") as file:
                    print(os.getpid(), file=file)

            def __call__(self, batch):
                results = super().__call__(batch)
                self.batches += 1
                self.note("batches")
                if self.batches == fatal_batch:
                    try:
                        os.symlink(str(os.getpid()), tmp_path / "killed")
                    except FileExistsError:
                        return results
                    os.kill(os.getpid(), signal.SIGKILL)
                return results

        monkeypatch.setattr(samebits.ray, "_Worker", Watched)
        return lambda name: (tmp_path / name).read_text().split()

    return start


def test_from_parquet_to_parquet(encoder, vectors, watch, tmp_path):
    """Both workers get a share of one small file, and leave room to read and write it."""
    notes = watch()
    pq.write_table(TABLE, tmp_path / "texts.parquet")
    samebits.ray.embed(tmp_path / "texts.parquet", encoder, workers=2, **PLACED).write_parquet(
        str(tmp_path / "vectors")
    )
    check_vectors(pq.read_table(tmp_path / "vectors").sort_by("id"), vectors)
    assert len(notes("loads")) == 2 and set(notes("batches")) == set(notes("loads"))


def test_a_worker_is_killed_midway(encoder, vectors, watch, tmp_path):
    """Its block is then half done."""
    notes = watch(fatal_batch=10)
    stage = samebits.ray.embed(blocks_of(TABLE, 200), encoder, workers=2, batch_size=50, **PLACED)
    check_vectors(table_of(stage), vectors)
    assert notes("batches").count(os.readlink(tmp_path / "killed")) == 10
    assert len(notes("batches")) > COUNT // 50 and len(notes("loads")) == 3


def test_other_partitions_on_two_kinds_of_device(encoder, vectors):
    shuffled = TABLE.take(np.random.default_rng(0).permutation(COUNT))
    slow = {"batch_size": 7, "load_options": {"device": "scalar"}}
    fast = {"batch_size": 1000, "load_options": {"threads": 2, "batch_rows": 100}}
    first = samebits.ray.embed(blocks_of(shuffled[:30], 11), encoder, workers=1, **slow)
    rest = samebits.ray.embed(blocks_of(shuffled[30:], 1777), encoder, workers=1, **fast)
    check_vectors(table_of(first.union(rest)), vectors)


def test_generation(model):
    messages = [[{"role": "user", "content": text}] for text in TEXTS[:40]]
    messages[7] = [{"role": None, "content": "no role"}]
    source = blocks_of(pa.table({"id": range(40), "prompt": messages}), 20)
    options = {"chat": True, "seed_column": "id", "error_column": "error", "max_tokens": 20}
    rows = table_of(samebits.ray.generate(source, model.path, **options, **PLACED)).to_pylist()
    refused = rows.pop(7)
    assert refused["completion"] is None and "role" in refused["error"]
    for row in rows:
        assert row["completion"] == model.chat(row["prompt"], max_tokens=20, seed=row["id"])
        assert row["error"] is None


def test_transcription(random_whisper, clips):
    files = [{"path": str(clips[0]), "bytes": None}, {"path": "elsewhere", "bytes": clips[1].read_bytes()}]
    source = ray.data.from_arrow(pa.table({"id": range(3), "audio": [*files, None]}))
    options = SHORT | {"format": "srt"}
    table = table_of(
        samebits.ray.transcribe(source, random_whisper, workers=1, error_column="why", **options, **PLACED)
    )
    with samebits.load(random_whisper, threads=1) as alone:
        assert table["transcript"].to_pylist() == [*alone.transcribe(clips[:2], **options), None]
    assert table["why"].is_null().to_pylist() == [True, True, False]


def test_a_worker_with_another_model_fails_the_job(tmp_path):
    stage = samebits.ray.embed(blocks_of(TABLE, COUNT), write_tiny_bert(tmp_path), workers=1)
    write_tiny_bert(tmp_path, layer_norm_eps=0.5)
    with pytest.raises(ray.exceptions.RayError, match="give every node the same model"):
        stage.materialize()


@pytest.fixture
def job_of(monkeypatch):
    """What a stage would send to its workers, which then run in this process."""
    monkeypatch.setattr(ray.data.Dataset, "map_batches", lambda *_, **given: given["fn_constructor_args"][0])
    source = blocks_of(TABLE[:1], 1)
    return lambda stage, *arguments, **options: stage(source, *arguments, **options)


def test_a_worker_checks_the_numerics_version_and_a_pinned_hash(job_of, model):
    job = job_of(samebits.ray.generate, model.path)
    with pytest.raises(samebits.Error, match="numerics version"):
        samebits.ray._Worker(dataclasses.replace(job, numerics_version=samebits.NUMERICS_VERSION + 1))
    with pytest.raises(samebits.Error, match=f"{model.hash} on this worker but {'0' * 64} in the job"):
        samebits.ray._Worker(job_of(samebits.ray.generate, model.path, model_hash="0" * 64))


def test_a_new_node_fetches_the_commit_of_the_driver(job_of, model, hub, tmp_path, monkeypatch):
    hub.files["model.gguf"] = Path(model.path).read_bytes()
    job = job_of(samebits.ray.generate, f"hf:{REPOSITORY}")
    assert job.model == f"hf:{REPOSITORY}@{hub.commit}/model.gguf"
    assert job_of(samebits.ray.generate, f"hf:{REPOSITORY}:model").model == job.model
    hub.files["model.gguf"] = b"Other weights"
    monkeypatch.setenv("HF_HOME", str(tmp_path / "node"))
    assert samebits.ray._Worker(job)._model.hash == model.hash


def test_a_retry_has_the_same_seed(job_of, model):
    job = job_of(samebits.ray.generate, model.path, column="text", max_tokens=20)
    expected = model.generate(TEXTS[:5], max_tokens=20, seed=0)
    assert samebits.ray._Worker(job)(TABLE[:5])["completion"].to_pylist() == expected


def test_a_long_text_is_a_fault_of_its_row_unless_it_may_be_cut(cli, job_of, encoder):
    texts = ["short", SENTENCE * 30]

    def run(**options):
        return samebits.ray._Worker(job_of(samebits.ray.embed, encoder, **options))(pa.table({"text": texts}))

    with pytest.raises(samebits.ArgumentError, match="starts 'The river.*truncate=True"):
        run()
    assert run(error_column="why")["embedding"].is_null().to_pylist() == [False, True]
    with pytest.warns(UserWarning, match="cut 1 of 2"):
        cut = np.stack(run(truncate=True)["embedding"].to_numpy())
    assert_same_bits(cut, embed(cli, encoder, texts, "--truncate"))


def test_only_a_worker_that_reserved_a_gpu_looks_for_one(job_of, model):
    assert job_of(samebits.ray.generate, model.path).load_options == {"threads": 1, "device": "cpu"}
    job = job_of(samebits.ray.generate, model.path, ray_options={"num_gpus": 1, "num_cpus": 4})
    assert job.load_options == {"threads": 4, "device": "auto"}


@pytest.mark.parametrize(
    ("stage", "options", "message"),
    [
        (samebits.ray.generate, {}, "no column 'prompt'; it has: id, text"),
        (samebits.ray.generate, {"column": "id"}, "holds integers"),
        (samebits.ray.generate, {"column": "text", "output_column": "id", "max_tokens": 1}, "'id' already"),
        (samebits.ray.generate, {"column": "text", "temperature": -1}, "temperature"),
        (samebits.ray.generate, {"tools": []}, "needs chat=True"),
        (samebits.ray.embed, {"temperature": 0}, "no option 'temperature'"),
        (samebits.ray.transcribe, {"column": "text"}, "cannot transcribe"),
    ],
)
def test_a_wrong_job_is_no_fault_of_its_rows(job_of, model, stage, options, message):
    with pytest.raises((samebits.Error, ValueError), match=message):
        samebits.ray._Worker(job_of(stage, model.path, error_column="error", **options))(TABLE[:2])
