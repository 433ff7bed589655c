"""Turns the sentence encoder MiniLM into a classifier of support requests.

Needs onnx, tokenizers and huggingface_hub, and downloads Xenova/all-MiniLM-L6-v2 (90 MB).
"""

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import numpy_helper, parser
from tokenizers import Tokenizer

import burnish

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
WIDTH = 384
# Made up and model-labelled. Put your own here, the more the better.
EXAMPLES = {
    "account": ["I forgot my password", "The login code never arrives", "Please delete my profile", "Change my email"],
    "billing": ["You charged me twice", "Where is my refund?", "I need an invoice", "My card was declined"],
    "delivery": ["The parcel is late", "It went to the wrong house", "Can I track my order?", "The box came crushed"],
}

tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.enable_padding()


def encode(texts: list[str]) -> dict[str, np.ndarray]:
    rows = tokenizer.encode_batch(texts)
    return {
        "input_ids": np.array([row.ids for row in rows]),
        "attention_mask": np.array([row.attention_mask for row in rows]),
        "token_type_ids": np.array([row.type_ids for row in rows]),
    }


def encoder_with_head() -> bytes:
    """The encoder gives a vector for each token. The head reads their mean, without the padding."""
    model = onnx.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    head = parser.parse_graph("""
        head () => (float[batch, 2] logits) {
            is_token = Cast<to = 1>(attention_mask)
            token_count = ReduceSum<axes = [1]>(is_token)
            token_shares = Div(is_token, token_count)
            share_rows = Unsqueeze<axes = [1]>(token_shares)
            token_mean = MatMul(share_rows, last_hidden_state)
            sentence = Flatten(token_mean)
            logits = Gemm(sentence, head_weight, head_bias)
        }""")
    model.graph.node.extend(head.node)
    model.graph.output[0].CopyFrom(head.output[0])
    for name, shape in {"head_weight": (WIDTH, 2), "head_bias": (2,)}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.zeros(shape, np.float32), name))
    return bytes(model.SerializeToString())


# `classes` gives the head one output for each name, and stores the names in the model.
trainer = burnish.Trainer(
    encoder_with_head(),
    classes=list(EXAMPLES),
    optimizer=burnish.AdamW(lr=3e-5, per_weight={"head_*": {"lr": 0.01}}),
    freeze=["embeddings.*"],
)
texts = [text for examples in EXAMPLES.values() for text in examples]
targets = np.array([index for index, examples in enumerate(EXAMPLES.values()) for _ in examples])
trainer.fit([(encode(texts), targets)], epochs=10, callback=lambda epoch: print(f"loss {epoch['loss']:.3f}"))
trainer.export("requests.onnx")

session = burnish.InferenceSession("requests.onnx")
questions = ["I can't sign in", "Why is this month's payment higher?", "My package never showed up"]
for question, scores in zip(questions, session.run(None, encode(questions))[0], strict=True):
    print(f"{session.labels[scores.argmax()]}: {question}")
