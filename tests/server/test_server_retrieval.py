"""The routes of TEI, Cohere and llama-server for vectors and rankings, against OpenAI's."""

import base64
import json

import embedding
import numpy as np
import pytest
from embedding import assert_same_bits, write_tiny_bert
from embedding_texts import PASSAGES, QUERY
from kept_files import FOLDER
from real_models import download
from serving import Server

TEXTS = ["one", "", "Zoë 天気"]
DOCUMENTS = [text[:200] for text in PASSAGES[:4]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("retrieval")
    paths = {"Transformer": "", "Pooling": "pool", "Normalize": "unit"}
    modules = [{"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in paths.items()]
    files = {"modules.json": modules, "pool/config.json": {"pooling_mode_mean_tokens": True}}
    prompts = {"config_sentence_transformers.json": {"prompts": {"query": "q: ", "passage": "p: "}}}
    models = [
        write_tiny_bert(folder / "unit", files),
        write_tiny_bert(folder / "plain", files | prompts | {"modules.json": modules[:2]}),
        download(embedding.CROSS_ENCODER),
    ]
    with Server(*(flag for model in models for flag in ("-m", model))) as started:
        yield started


def openai_vectors(server, **fields):
    reply = server.call("/v1/embeddings", {"input": TEXTS} | fields)
    return np.float32([item["embedding"] for item in reply["data"]])


def test_every_route_gives_the_same_vectors(server):
    cohere = {"texts": TEXTS, "input_type": "search_document", "embedding_types": ["float", "base64"]}
    by_type = server.call("/v2/embed", cohere)["embeddings"]
    for vectors in (
        server.call("/embed", {"inputs": TEXTS}),
        server.call("/api/embed", {"input": TEXTS})["embeddings"],
        [item["embedding"][0] for item in server.call("/embedding", {"content": TEXTS})],
        by_type["float"],
        [np.frombuffer(base64.b64decode(text), "<f4") for text in by_type["base64"]],
    ):
        assert_same_bits(np.float32(vectors), openai_vectors(server))
    for vectors in (
        server.call("/embed", {"inputs": TEXTS, "dimensions": 4}),
        server.call("/v2/embed", cohere | {"output_dimension": 4})["embeddings"]["float"],
    ):
        assert_same_bits(np.float32(vectors), openai_vectors(server, dimensions=4))


def test_vectors_are_normalised_on_request(server):
    plain = openai_vectors(server, model="plain")
    body = {"model": "plain", "inputs": TEXTS}
    assert_same_bits(np.float32(server.call("/embed", body | {"normalize": False})), plain)
    unit = plain / np.linalg.norm(plain, axis=1, keepdims=True)
    np.testing.assert_allclose(server.call("/embed", body), unit, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "name"), [("search_query", "query"), ("search_document", "passage"), ("clustering", None)]
)
def test_an_input_type_chooses_the_models_prompt(kind, name, server):
    reply = server.call("/v2/embed", {"model": "plain", "texts": TEXTS, "input_type": kind})
    assert_same_bits(
        np.float32(reply["embeddings"]["float"]), openai_vectors(server, model="plain", prompt_name=name)
    )


def test_every_route_gives_the_same_ranking(server):
    body = {"query": QUERY, "documents": DOCUMENTS}
    results = server.call("/v1/rerank", body)["results"]
    for path in ("/rerank", "/reranking", "/v1/reranking"):
        assert server.call(path, body)["results"] == results
    order, scores = [item["index"] for item in results], [item["relevance_score"] for item in results]
    tei = {"query": QUERY, "texts": DOCUMENTS}
    assert server.call("/rerank", tei | {"raw_scores": True, "return_text": True}) == [
        {"index": index, "score": score, "text": DOCUMENTS[index]}
        for index, score in zip(order, scores, strict=True)
    ]
    chances = server.call("/rerank", tei)
    np.testing.assert_allclose(
        [item["score"] for item in chances], 1 / (1 + np.exp(np.negative(scores))), rtol=1e-5
    )
    assert server.call("/v2/rerank", body | {"top_n": 2})["results"] == [
        {"index": index, "relevance_score": item["score"]}
        for index, item in zip(order[:2], chances, strict=False)
    ]


def test_info_gives_the_first_models_type_and_limits(server):
    info = server.call("/info")
    assert (info["model_id"], info["model_type"]) == ("unit", {"embedding": {"pooling": "mean"}})
    assert len(server.call("/embed", {"inputs": ["a"] * info["max_client_batch_size"]})) == 32
    assert not info["auto_truncate"]
    assert (
        f"the limit is {info['max_input_length']};"
        in server.refusal(400, "/v1/embeddings", {"input": "a " * 999})["message"]
    )
    text_model = FOLDER / "llama-q8_2f.gguf"
    with Server("-m", text_model, "-m", download(embedding.CROSS_ENCODER), "--truncate") as ranking:
        info = ranking.call("/info")
    assert ([*info["model_type"]], info["max_input_length"], info["auto_truncate"]) == (
        ["reranker"],
        512,
        True,
    )
    with Server("-m", text_model) as neither:
        assert neither.request("/info").status == 404


def test_a_document_is_cut_on_request(server):
    def rank(document, **fields):
        return server.call("/v2/rerank", {"query": "a cat", "documents": [document]} | fields)

    cut = rank("the cat sat down", max_tokens_per_doc=2)
    assert cut["results"] == rank("the cat")["results"] and "cut 1 of 1" in cut["meta"]["warnings"][0]


@pytest.mark.parametrize(("query", "document"), [(600, 3), (600, 550), (550, 600), (300, 300)])
def test_a_long_query_is_cut_as_by_the_command(query, document, cli, server):
    body = {"query": "cat " * (query - 1) + "dog", "documents": ["fish " * document]}
    [result] = server.call("/v1/rerank", body | {"truncate": True})["results"]
    flags = ["-m", download(embedding.CROSS_ENCODER), "-p", body["query"], "-f", "-", "--truncate"]
    [expected] = json.loads(cli("rerank", *flags, input=body["documents"][0]).stdout)
    assert np.float32(result["relevance_score"]) == np.float32(expected["score"])
    assert f"has {query + document + 3} tokens" in server.refusal(400, "/v1/rerank", body)["message"]


@pytest.mark.parametrize(
    ("path", "body", "start"),
    [
        ("/embed", {"inputs": "a " * 999}, "inputs: item 0 has"),
        ("/embed", {"inputs": "a", "normalize": False}, "normalize"),
        ("/embed", {"inputs": "a", "truncation_direction": "left"}, "truncation_direction"),
        ("/rerank", {"query": "a"}, "texts"),
        ("/v2/embed", {"texts": ["a " * 999]}, "texts: item 0 has"),
        ("/v2/embed", {"texts": ["a"], "truncate": "START"}, "truncate"),
        ("/v2/embed", {"texts": ["a"], "embedding_types": ["int8"]}, "embedding_types"),
        ("/v2/embed", {"texts": ["a"], "input_type": "image"}, "input_type"),
    ],
)
def test_a_refusal_has_its_protocols_form(path, body, start, server):
    response = server.request(path, body)
    reply = json.loads(response.data)
    assert set(reply) == ({"message"} if "v2" in path else {"error", "error_type"})
    assert response.status == 400 and reply.get("message", reply.get("error")).startswith(start)
