"""Tensors and their settings on disk, as safetensors and JSON. Never pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save


def save_model(folder: Path, tensors: Mapping[str, torch.Tensor], facts: Mapping[str, Any]) -> None:
    (folder / "weights.safetensors").write_bytes(serialise(tensors))
    (folder / "model.json").write_text(json.dumps(facts, separators=(",", ":")), encoding="utf-8")


def load_model(folder: Path) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    tensors = load((folder / "weights.safetensors").read_bytes())
    return tensors, json.loads((folder / "model.json").read_text(encoding="utf-8"))


def serialise(tensors: Mapping[str, torch.Tensor]) -> bytes:
    # Cloned, because safetensors refuses tensors that share memory.
    return save({name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()})


def prefixed(prefix: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The inverse of `prefixed`."""
    start = f"{prefix}."
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
