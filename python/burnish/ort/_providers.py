"""Execution providers. There is one, the CPU's; asking for another goes as in a build of ONNX Runtime without it."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

CPU = "CPUExecutionProvider"
_OTHERS = (
    "Tensorrt CUDA MIGraphX OpenVINO Dnnl VitisAI QNN Nnapi VSINPU Js CoreML Dml Rknpu WebNN WebGpu Xnnpack CANN Azure"
)

Providers = Sequence[str | tuple[str, dict[Any, Any]]]
ProviderOptions = Sequence[dict[Any, Any]]


def get_available_providers() -> list[str]:
    return [CPU]


def get_all_providers() -> list[str]:
    """The names that ONNX Runtime knows, which a session passes over with a warning."""
    return [f"{name}ExecutionProvider" for name in _OTHERS.split()] + [CPU]


def _pairs(providers: object, options: object) -> list[Any]:
    if not isinstance(providers, Sequence):
        raise ValueError(f"providers must be a list, not {providers!r}")
    if options is None:
        return [(provider, {}) if isinstance(provider, str) else provider for provider in providers]
    if not isinstance(options, Sequence) or len(options) != len(providers):
        raise ValueError("provider_options must be a list with one dictionary for each of the providers")
    return list(zip(providers, options, strict=True))


def check_and_normalize_provider_args(
    providers: Providers | None, provider_options: ProviderOptions | None, available_provider_names: Sequence[str]
) -> tuple[list[str], list[dict[str, str]]]:
    """Returns the names without repeats, and the options of each as strings."""
    chosen: dict[str, dict[str, str]] = {}
    for pair in [] if providers is None else _pairs(providers, provider_options):
        match pair:
            case tuple((str(name), dict(options))):
                # Programs filter these two warnings by their first words, so those are ONNX Runtime's.
                if name not in available_provider_names:
                    message = f"Specified provider '{name}' is not in available provider names. burnish has only {CPU}."
                    warnings.warn(message, stacklevel=2)
                if name in chosen:
                    warnings.warn(f"Duplicate provider '{name}': only the first counts.", stacklevel=2)
                chosen.setdefault(name, {str(key): str(value) for key, value in options.items()})
            case _:
                raise ValueError(f"a provider must be a name with at most one dictionary of options, not {pair!r}")
    return list(chosen), list(chosen.values())


def require_known(names: Iterable[str]) -> None:
    for name in names:
        if name not in get_all_providers():
            raise RuntimeError(f"there is no provider {name!r}; use {CPU!r}")
