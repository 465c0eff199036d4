"""A Hugging Face model that gives one vector a text."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import gen_batches
from tqdm.auto import tqdm

from .._core.extras import quiet_transformers, require
from .._core.hardware import own_defaults, prediction_device, seeded, to_device, uploaded
from .._core.saving import Saved
from .._core.typing import Array

#: No token is longer, so the rest of a text need not be split into tokens.
_CHARACTERS_OF_A_TOKEN = 20
#: Each way of pooling, with the flag that older configurations set for it.
_POOLING = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}


def _file(model: str, name: str) -> Path | None:
    """Return the path of one of a model's files, or None if it has no such file."""
    if os.path.isdir(model):
        return path if (path := Path(model, name)).exists() else None
    hub = require("huggingface_hub", "text")
    try:
        return Path(hub.hf_hub_download(model, name))
    except hub.errors.EntryNotFoundError:
        return None


def _read_json(model: str, name: str) -> Any:
    return (path := _file(model, name)) and json.loads(path.read_bytes())


def _pooling_of(model: str) -> tuple[tuple[str, ...], Any, bool]:
    """Return the ways of pooling, any layers after them, and whether a prompt is pooled too."""
    ways, layers, pools_prompt = ("mean",), list[torch.nn.Module](), True
    for module in _read_json(model, "modules.json") or ():
        kind, folder = module["type"].rpartition(".")[2], module["path"]
        if kind == "Pooling":
            config = _read_json(model, f"{folder}/config.json")
            flagged = [way for way, flag in _POOLING.items() if config.get(f"pooling_mode_{flag}")]
            ways = tuple(np.atleast_1d(config.get("pooling_mode", flagged)).tolist())
            pools_prompt = config.get("include_prompt", True)
        elif kind == "Dense" and (path := _file(model, f"{folder}/model.safetensors")):
            config = _read_json(model, f"{folder}/config.json")
            linear = torch.nn.Linear(config["in_features"], config["out_features"], config["bias"])
            state = require("safetensors.torch", "text").load_file(path)
            linear.load_state_dict({key.removeprefix("linear."): state[key] for key in state})
            layers += [
                linear,
                getattr(torch.nn, config["activation_function"].rpartition(".")[2])(),
            ]
        elif kind not in ("Transformer", "Normalize"):
            raise ValueError(f"its module {module['type']!r} is not one that skda can apply.")
    return ways, torch.nn.Sequential(*layers) if layers else None, pools_prompt


@dataclass
class SentenceEncoder(Saved):
    network: Any
    tokenizer: Any
    max_tokens: int
    #: The ways of pooling the tokens, whose results stand side by side, and any layers after them.
    pooling: tuple[str, ...] = ("mean",)
    head: Any = None
    #: This goes before each text. So many of its tokens are left out of the pooling.
    prompt: str = ""
    n_unpooled: int = 0

    @classmethod
    def load(cls, model: str | os.PathLike[str], max_tokens: int, prompt: str | None) -> Self:
        """Load the network, and any settings of sentence-transformers. No remote code is run."""
        transformers, cpu = require("transformers", "text"), torch.device("cpu")
        name, safe = os.path.expanduser(model), {"trust_remote_code": False}
        try:
            with quiet_transformers(), own_defaults(cpu), seeded(0, cpu):
                tokenizer = transformers.AutoTokenizer.from_pretrained(name, **safe)
                network, loading = transformers.AutoModel.from_pretrained(
                    name, dtype=torch.float32, output_loading_info=True, **safe
                )
                pooling, head, pools_prompt = _pooling_of(name)
        except (OSError, ValueError, RuntimeError) as error:
            raise OSError(
                f"model={name!r} could not be loaded as a Hugging Face text model or a folder that "
                f"holds one: {error}"
            ) from error
        unused = ("pooler.", "decoder.")
        if missing := sorted(k for k in loading["missing_keys"] if not k.startswith(unused)):
            raise ValueError(
                f"model={name!r} has no weights for {len(missing)} parameter(s) of its network, "
                f"such as {missing[0]!r}, which would stay random. Their names may not match."
            )
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        network = network.get_encoder() if network.config.is_encoder_decoder else network
        settings = _read_json(name, "config_sentence_transformers.json") or {}
        prompts = settings.get("prompts") or {}
        prompt = (
            prompts.get(settings.get("default_prompt_name"), "")
            if prompt is None
            else prompts.get(prompt, prompt)
        )
        n_unpooled = 0 if pools_prompt or not prompt else len(tokenizer(prompt)["input_ids"]) - 1
        max_tokens = min(max_tokens, tokenizer.model_max_length)
        return cls(network.eval(), tokenizer, max_tokens, pooling, head, prompt, n_unpooled)

    def _pool(self, states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Pool the states, of shape (texts, tokens, width), over the tokens of the mask."""
        places, rows = mask.cumsum(1) * mask, torch.arange(len(mask))
        kept = (places > self.n_unpooled)[..., None]
        sums, counts = (states * kept).sum(1), kept.sum(1).clamp(min=1)
        weights = places[..., None] * kept
        ways = {
            "cls": lambda: states[rows, mask.argmax(1)],
            "max": lambda: states.masked_fill(~kept, -1e9).amax(1),
            "mean": lambda: sums / counts,
            "mean_sqrt_len_tokens": lambda: sums / counts.sqrt(),
            "weightedmean": lambda: (states * weights).sum(1) / weights.sum(1).clamp(min=1),
            "lasttoken": lambda: states[rows, places.argmax(1)],
        }
        return torch.cat([ways[way]() for way in self.pooling], dim=1)

    def __call__(self, texts: Array, batch_size: int, device: Any, verbose: bool) -> Array:
        """Return each text's pooled last hidden states, scaled to unit length."""
        device, distinct = prediction_device(device), dict.fromkeys(texts)
        length = _CHARACTERS_OF_A_TOKEN * self.max_tokens
        # Texts of like length need little padding.
        network, ordered = uploaded(self.network, device), sorted(distinct, key=len)
        with (
            tqdm(total=len(ordered), unit="text", disable=not verbose) as progress,
            own_defaults(device),
            torch.no_grad(),
            torch.autocast(device.type, enabled=False),
        ):
            for rows in gen_batches(len(ordered), batch_size):
                batch = self.tokenizer(
                    [self.prompt + t[:length] or " " for t in ordered[rows]],
                    padding=True,
                    truncation=True,
                    max_length=self.max_tokens,
                    return_tensors="pt",
                )
                batch = {name: to_device(tensor, device) for name, tensor in batch.items()}
                pooled = self._pool(
                    network(**batch).last_hidden_state, batch["attention_mask"]
                ).cpu()
                pooled = pooled if self.head is None else self.head(pooled)
                vectors = torch.nn.functional.normalize(pooled).numpy()
                distinct.update(zip(ordered[rows], vectors, strict=True))
                progress.update(len(vectors))
        return np.array([distinct[text] for text in texts])
