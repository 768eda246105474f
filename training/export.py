"""Export a checkpoint as the weights file that Crosstalk ships: python -m training.export CHECKPOINT OUT"""

import argparse
import json
from pathlib import Path

import torch
from safetensors.torch import save_file

from crosstalk.providers.local.turn_model.features import PLACEHOLDER_TOKENS
from crosstalk.providers.local.turn_model.lstm import GENRES, WEIGHTS_FORMAT
from training.network import Network

CORPORA = ["Switchboard", "AMI", "generated service calls (model-labelled)"]

# Generated speakers pause inside a turn about twice as often as real ones, to provide enough training examples.
# This offset, in log odds, corrects that bias.
PAUSE_BIAS_LOG_ODDS = 0.7

# Callers see the continuation, so it must not contain fillers, profanity or sensitive subjects.
BLOCKED_WORDS = """uh um hm huh mm-hm uh-huh huh-uh uh-uh oh god gosh hell damn shit crap stupid sex kill killed killing
murder dead death die died gun guns drug drugs war black white jail prison crime hate""".split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()

    checkpoint = torch.load(args.checkpoint)
    vocabulary, weights = checkpoint["vocabulary"], checkpoint["weights"]
    network = Network.from_weights(weights)
    blocked = {*PLACEHOLDER_TOKENS, *BLOCKED_WORDS, *"bcdefghjklmnopqrstuvwxyz"}
    output_rows = [row for row in checkpoint["spoken"].tolist() if vocabulary[row] not in blocked]
    rows = list(dict.fromkeys([*output_rows, *range(len(vocabulary))]))

    tensors = {name: value for name, value in weights.items() if name.split(".")[0] in ("mix", "genre", "word")}
    tensors |= {"embeddings": network.compute_embeddings()[rows], "shown_bias": network.word_bias[output_rows]}
    tensors["turn.weight"] = weights["turn.weight"][:3]
    tensors["turn.bias"] = weights["turn.bias"][:3] + torch.tensor([0, 0, PAUSE_BIAS_LOG_ODDS])
    tensors["priors"] = checkpoint["priors"].clone()
    tensors["priors"][GENRES.index("call")] += PAUSE_BIAS_LOG_ODDS
    for layer in range(2):
        tensors[f"lstm.{layer}.weight"] = weights[f"lstm.weight_ih_l{layer}"]
        tensors[f"lstm.{layer}.recurrent"] = weights[f"lstm.weight_hh_l{layer}"]
        tensors[f"lstm.{layer}.bias"] = weights[f"lstm.bias_ih_l{layer}"] + weights[f"lstm.bias_hh_l{layer}"]
    metadata = {
        "format": str(WEIGHTS_FORMAT),
        "corpora": json.dumps(CORPORA),
        "vocabulary": " ".join(vocabulary[row] for row in rows),
    }
    save_file({name: value.detach().half() for name, value in tensors.items()}, args.out, metadata)


if __name__ == "__main__":
    main()
