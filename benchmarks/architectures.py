"""The models to time, as PyTorch modules and as ONNX files. Their weights are random, which costs the same time.

As a program: architectures.py BATCH inference|training NAME FILE.onnx [NAME FILE.onnx]...
"""

import sys
import warnings
from pathlib import Path

import torch

CLASSES = 10
TOKENS = 128
VOCABULARY = 30000


class MiniLM(torch.nn.Module):
    """A classifier on an encoder of all-MiniLM-L6-v2's sizes, without dropout."""

    def __init__(self) -> None:
        from transformers import BertConfig, BertForSequenceClassification

        super().__init__()
        sizes = {"num_hidden_layers": 6, "hidden_size": 384, "intermediate_size": 4 * 384, "num_attention_heads": 12}
        no_dropout = {"attention_probs_dropout_prob": 0.0, "hidden_dropout_prob": 0.0}
        self.net = BertForSequenceClassification(BertConfig(num_labels=CLASSES, **sizes, **no_dropout))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.net(input_ids=tokens).logits


class Recurrent(torch.nn.Module):
    """A classifier of texts on the mean of two LSTM layers' outputs."""

    def __init__(self, hidden: int, directions: int) -> None:
        super().__init__()
        self.table = torch.nn.Embedding(VOCABULARY, 128)
        self.layers = torch.nn.LSTM(128, hidden, num_layers=2, batch_first=True, bidirectional=directions == 2)
        self.head = torch.nn.Linear(directions * hidden, CLASSES)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.layers(self.table(tokens))[0].mean(1))


def create(name: str) -> torch.nn.Module:
    """Takes "minilm", "lstm", "bilstm", or any name that timm knows."""
    if name == "minilm":
        return MiniLM()
    if name in ("lstm", "bilstm"):
        return Recurrent(256, 1) if name == "lstm" else Recurrent(128, 2)
    import timm

    # The exported file has no dropout and no stochastic depth, so PyTorch must have neither.
    module = timm.create_model(name, num_classes=CLASSES, drop_rate=0.0)
    for part in module.modules():
        if isinstance(part, timm.layers.DropPath):
            part.drop_prob = 0.0
    return module


def example_input(module: torch.nn.Module, batch: int) -> torch.Tensor:
    if isinstance(module, MiniLM | Recurrent):
        return torch.randint(VOCABULARY, (batch, TOKENS))
    return torch.randn(batch, *module.default_cfg["input_size"])


@torch.no_grad()
def create_seeded(name: str) -> torch.nn.Module:
    """For inference, with the same weights each time."""
    torch.manual_seed(0)
    module = create(name)
    # Fresh scales and biases are all 0 or 1, which an engine could drop and a trained model would not allow.
    for parameter in module.parameters():
        if parameter.dim() == 1:
            parameter.add_(torch.empty_like(parameter).uniform_(0.01, 0.1))
    module.train()(example_input(module, 2))  # gives the running statistics values of their own, too
    return module.eval()


@torch.no_grad()
def export(name: str, batch: int, training: bool, path: Path) -> None:
    """A file for training keeps its batch norms, and its weights keep PyTorch's names."""
    module = create_seeded(name)
    unfinished = path.with_suffix(".part")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (example_input(module, batch),),
            unfinished,
            input_names=["x"],
            output_names=["y"],
            opset_version=17,
            do_constant_folding=not training,
            dynamo=False,
        )
    unfinished.replace(path)


if __name__ == "__main__":
    for model, file in zip(sys.argv[3::2], sys.argv[4::2], strict=True):
        print(f"exporting {file}", file=sys.stderr)
        export(model, int(sys.argv[1]), sys.argv[2] == "training", Path(file))
