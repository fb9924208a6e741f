"""Write the bundled example: a small local model answers arithmetic questions, and a rule scores the answers.

The log samples at temperature 1, and the candidate is the same model decoding greedily. The history is of a smaller
model and of other temperatures.

python scripts/make_example.py src/pfn_ope_hf/example
"""

import json
import random
import sys
from pathlib import Path

from transformers import pipeline, set_seed

from pfn_ope_hf.example.scorer import score

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HISTORY = {  # the model and the temperature of each past system
    "small-greedy": (SMALL_MODEL, 0.0),
    "small-sampled": (SMALL_MODEL, 0.8),
    "cool": (MODEL, 0.6),
    "hot": (MODEL, 1.4),
}
COUNT, SEED = 120, 0


def questions() -> list[str]:
    rng = random.Random(SEED)
    asked: list[str] = []
    while len(asked) < COUNT:
        a, b, c = rng.randint(12, 60), rng.randint(2, 11), rng.randint(2, 12)
        expression = rng.choice([f"{a} + {b}", f"{a} - {b}", f"{b} times {c}", f"{a} times {b}"])
        if (question := f"What is {expression}?") not in asked:
            asked.append(question)
    return asked


def generate(prompts: list[str], model: str, temperature: float, seed: int = SEED) -> list[str]:
    set_seed(seed)
    chat = pipeline("text-generation", model, dtype="float32")
    assert chat.tokenizer is not None
    chat.tokenizer.padding_side = "left"
    messages = [[{"role": "user", "content": prompt}] for prompt in prompts]
    sampling = {"do_sample": temperature > 0, "temperature": temperature or 1.0}
    outputs = chat(messages, max_new_tokens=40, return_full_text=False, batch_size=40, **sampling)
    return [str(output[0]["generated_text"]).strip() for output in outputs]


def main(folder: Path) -> None:
    asked = questions()
    files: dict[str, list[dict[str, object]]] = {"logged": [], "candidate": [], "truth": [], "history": []}
    responses = [generate(asked, MODEL, temperature) for temperature in (1.0, 0.0)]
    for number, (prompt, logged, candidate) in enumerate(zip(asked, *responses, strict=True)):
        row = {"prompt_id": number, "prompt": prompt}
        files["logged"].append(row | {"response": logged, "reward": score(prompt, logged)})
        files["candidate"].append(row | {"response": candidate})
        files["truth"].append({"prompt_id": number, "reward": score(prompt, candidate)})
    for seed, (name, settings) in enumerate(HISTORY.items(), SEED + 1):
        for number, (prompt, response) in enumerate(zip(asked, generate(asked, *settings, seed), strict=True)):
            scored = {"response": response, "reward": score(prompt, response)}
            files["history"].append({"system": name, "prompt_id": number, "prompt": prompt} | scored)
    folder.mkdir(exist_ok=True)
    for name, rows in files.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
