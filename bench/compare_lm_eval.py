"""Scores three small local tasks with lm-evaluation-harness, through `samebits serve` and transformers.

It needs `pip install 'lm-eval[api]' accelerate torch transformers`, and fails if the two disagree.
"""

import argparse
import importlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from speech_clips import SENTENCES
from time_server import serving

lm_eval: Any = importlib.import_module("lm_eval")

CAPITALS = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Australia": "Canberra",
    "Turkey": "Ankara",
    "Canada": "Ottawa",
    "Brazil": "Brasília",
    "Morocco": "Rabat",
    "Iceland": "Reykjavík",
    "Nigeria": "Abuja",
    "Peru": "Lima",
    "Laos": "Vientiane",
    "Malta": "Valletta",
}
DECOYS = ["Sydney", "Istanbul", "Toronto", "Lagos"]
TOLERANCE = 0.02  # of a log-likelihood, relative to it or to 1


def write_task(folder: Path, name: str, documents: list[dict[str, Any]], **settings: Any) -> dict[str, Any]:
    path = folder / f"{name}.jsonl"
    path.write_text("".join(json.dumps(document) + "\n" for document in documents))
    data = {"data_files": {"test": str(path)}, "cache_dir": str(folder)}
    return {"task": name, "dataset_path": "json", "dataset_kwargs": data, "test_split": "test"} | settings


def metrics(*names: str) -> list[dict[str, str]]:
    return [{"metric": name} for name in names]


def write_tasks(folder: Path) -> list[dict[str, Any]]:
    capitals = [
        {"country": country, "capital": capital, "choices": [capital, *DECOYS]}
        for country, capital in CAPITALS.items()
    ]
    question = "Question: What is the capital of {{country}}?\nAnswer: It is"
    return [
        write_task(
            folder,
            "choose",
            capitals,
            output_type="multiple_choice",
            doc_to_text=question,
            doc_to_choice="choices",
            doc_to_target=0,
            metric_list=metrics("acc", "acc_norm"),
        ),
        write_task(
            folder,
            "read",
            [{"text": text} for text in SENTENCES],
            output_type="loglikelihood_rolling",
            doc_to_text="",
            doc_to_target="text",
            metric_list=metrics("bits_per_byte"),
        ),
        write_task(
            folder,
            "write",
            capitals,
            output_type="generate_until",
            doc_to_text=question,
            doc_to_target=" {{capital}}",
            generation_kwargs={"until": [".", ",", "\n"], "max_gen_toks": 8, "do_sample": False},
            metric_list=metrics("exact_match"),
        ),
    ]


def evaluate(kind: str, **arguments: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        manager = importlib.import_module("lm_eval.tasks").TaskManager(include_defaults=False)
        tasks = write_tasks(Path(folder))
        return lm_eval.simple_evaluate(
            kind, arguments, tasks, batch_size=4, device="cpu", task_manager=manager, bootstrap_iters=0
        )


def responses(results: Any, task: str) -> list[Any]:
    samples = sorted(results["samples"][task], key=lambda sample: sample["doc_id"])
    return [response for sample in samples for response in sample["filtered_resps"]]


def report(ours: Any, theirs: Any) -> bool:
    print("| task | metric | samebits | transformers |\n|---|---|---|---|")
    for task, scores in theirs["results"].items():
        for name, score in scores.items():
            if isinstance(score, float):
                print(f"| {task} | {name.split(',')[0]} | {ours['results'][task][name]:.4f} | {score:.4f} |")
    choices, readings, writings = (
        list(zip(responses(ours, task), responses(theirs, task), strict=True))
        for task in ("choose", "read", "write")
    )
    likelihoods = [(a[0], b[0]) for a, b in choices] + readings
    worst = max(abs(a - b) / max(abs(b), 1) for a, b in likelihoods)
    verdicts = [(a[1], b[1]) for a, b in choices] + writings
    differing = sum(a != b for a, b in verdicts)
    print(f"\n{len(likelihoods)} log-likelihoods differ by at most {worst:.2%}.")
    print(f"{differing} of {len(verdicts)} greedy flags and generated texts differ.")
    return bool(worst <= TOLERANCE) and not differing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a Hugging Face folder")
    parser.add_argument("--samebits", default=Path(__file__).resolve().parent.parent / "build/samebits")
    parser.add_argument("--device", default="auto")
    parser.add_argument("-t", "--threads", type=int, default=0)
    options = parser.parse_args()
    options.model = options.folder
    with serving(options) as server:
        address = f"http://127.0.0.1:{server.port}/v1/completions"
        ours = evaluate("local-completions", base_url=address, model="any", tokenizer=options.folder)
    theirs = evaluate("hf", pretrained=options.folder, dtype="float32")
    sys.exit(0 if report(ours, theirs) else "The scores disagree.")


if __name__ == "__main__":
    main()
