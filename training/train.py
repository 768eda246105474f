"""Train the predictor on prepared corpora, on one CPU core. docs/predictor.md has the commands."""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torch.nn.functional import cross_entropy

from crosstalk.providers.local.turn_model.features import PLACEHOLDER_TOKENS, SPEAKER_CHANGE_INDEX, tokenize_word
from crosstalk.providers.local.turn_model.lstm import GENRES
from training.feed import BATCH_SIZE, CHUNK_TOKENS, Corpus, generate_batches
from training.network import HIDDEN_SIZE, Network, load_pretrained_embeddings, load_pretrained_vocabulary

VOCABULARY_SIZE = 14_000
OUTPUT_VOCABULARY_SIZE = 2_000  # the most frequent words, which are the targets of next-word prediction
PRIORS = torch.tensor([-1.7, 0.0, 0.2])
"""Log odds of a speaker change at a pause, per genre. Added outside the network, so that cues are genre-independent."""


def build_vocabulary(paths: list[Path]) -> list[str]:
    """Return the tokens that recur in the corpora at `paths`, followed by frequent words of written English."""
    counts: Counter[str] = Counter()
    for data in map(np.load, paths):
        counts.update(dict(zip(data["tokens"].tolist(), np.bincount(data["ids"]).tolist(), strict=True)))
    corpus_words = [token for token, count in counts.most_common() if count >= 6]
    pretrained_words = [
        word for word in load_pretrained_vocabulary() if word.isascii() and tokenize_word(word) == (word,)
    ]
    return list(dict.fromkeys([*PLACEHOLDER_TOKENS, *corpus_words, *pretrained_words]))[:VOCABULARY_SIZE]


def select_output_words(corpora: list[Corpus], corpus_weights: list[float], vocabulary_size: int) -> Tensor:
    """Return the IDs of the `OUTPUT_VOCABULARY_SIZE` most frequent tokens in the weighted `corpora`."""
    frequencies = sum(
        weight * np.bincount(corpus.ids, minlength=vocabulary_size) / len(corpus.ids)
        for corpus, weight in zip(corpora, corpus_weights, strict=True)
    )
    return torch.from_numpy(np.argsort(-frequencies)[:OUTPUT_VOCABULARY_SIZE].copy())


def compute_next_word_loss(
    network: Network, hidden: Tensor, next_ids: Tensor, switched: Tensor, output_ids: Tensor
) -> Tensor:
    """Return the cross-entropy of `next_ids`, ignoring tokens outside `output_ids`."""
    target_indices = torch.full((len(network.word_bias),), -100)
    target_indices[output_ids] = torch.arange(len(output_ids))
    subsample = slice(None, None, 2)  # this loss dominates a step's cost, and half of the tokens train nearly as well
    features = torch.cat([hidden[subsample], switched[subsample, :, None].to(hidden.dtype)], -1)
    query = network.word(features).flatten(0, 1)
    logits = torch.nn.functional.linear(query, network.compute_embeddings()[output_ids], network.word_bias[output_ids])
    return cross_entropy(logits, target_indices[next_ids[subsample]].flatten())


def create_optimizers(network: Network) -> list[torch.optim.Optimizer]:
    """Return Muon for the hidden weight matrices, which converge in far fewer steps with it, and AdamW for the rest."""
    matrices, other_parameters = [], []
    for name, parameter in network.named_parameters():
        is_matrix = name.startswith(("lstm.weight", "mix.weight", "word.weight"))
        (matrices if is_matrix else other_parameters).append(parameter)
    return [
        torch.optim.Muon(matrices, weight_decay=0.2, momentum=0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(other_parameters, betas=(0.9, 0.98), weight_decay=0.15, fused=True),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="checkpoint to write")
    parser.add_argument("--corpus", nargs=3, action="append", required=True, metavar=("NPZ", "GENRE", "SHARE"))
    parser.add_argument("--start", type=Path, help="checkpoint to resume from")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--rate", type=float, nargs=2, default=(3e-3, 0), metavar=("FIRST", "LAST"))
    parser.add_argument("--word-weight", type=float, default=0.5, help="weight of the next-word loss")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(args.seed)

    if args.start:
        checkpoint = torch.load(args.start)
        vocabulary, network = checkpoint["vocabulary"], Network.from_weights(checkpoint["weights"])
    else:
        vocabulary = build_vocabulary([Path(path) for path, _, _ in args.corpus])
        network = Network(load_pretrained_embeddings(vocabulary))
    corpora = [Corpus(Path(path), vocabulary, genre) for path, genre, _ in args.corpus]
    corpus_weights = [float(weight) for _, _, weight in args.corpus]
    output_ids = select_output_words(corpora, corpus_weights, len(vocabulary))
    optimizers = create_optimizers(network)

    state = (torch.zeros(2, BATCH_SIZE, HIDDEN_SIZE), torch.zeros(2, BATCH_SIZE, HIDDEN_SIZE))
    mean_losses = torch.zeros(4)
    batches = generate_batches(corpora, corpus_weights, np.random.default_rng(args.seed))
    for step in range(1, args.steps + 1):
        input_ids, ids, cues, labels, genre, continues = next(batches)
        first_rate, last_rate = args.rate
        with torch.autocast("cpu", torch.bfloat16):
            state = tuple(part.detach() * continues[..., None] for part in state)
            turn_logits, hidden, state = network(input_ids[:-1], cues[:-1], state)
            word_loss = compute_next_word_loss(
                network, hidden, ids[1:], cues[1:, :, SPEAKER_CHANGE_INDEX] > 0, output_ids
            )
            genre_loss = cross_entropy(
                network.genre(hidden.detach()).flatten(0, 1), genre.expand(CHUNK_TOKENS, -1).flatten()
            )
        labels = labels[:-1].float()
        paused = labels[..., 0] >= 0
        change_loss = bce((turn_logits[..., 0] + PRIORS[genre])[paused], labels[..., 0][paused])
        stopped = labels[..., 1] == 1
        stop_loss = bce(turn_logits[..., 1], labels[..., 1])
        end_loss = bce(turn_logits[..., 2][stopped], labels[..., 2][stopped])
        horizon_loss = bce(turn_logits[..., 3:], labels[..., 3:], (genre != GENRES.index("meeting"))[..., None].float())
        network.zero_grad()
        turn_loss = 0.5 * change_loss + 1.5 * stop_loss + 0.4 * end_loss + 1.5 * horizon_loss
        (turn_loss + args.word_weight * word_loss + 0.1 * genre_loss).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        learning_rate = min(step / 40, 1) * (first_rate + (last_rate - first_rate) * step / args.steps)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.step()
        mean_losses += torch.stack([change_loss, end_loss, word_loss, genre_loss]).detach() / 100
        if step % 100 == 0:
            print(f"step {step}, {time.process_time():.0f} CPU s: change, end, word, genre {mean_losses}", flush=True)
            mean_losses.zero_()
        if step % 100 == 0 or step == args.steps:
            checkpoint = {
                "vocabulary": vocabulary,
                "spoken": output_ids,
                "priors": PRIORS,
                "weights": network.state_dict(),
            }
            torch.save(checkpoint, args.out.with_suffix(".part"))
            args.out.with_suffix(".part").replace(args.out)


if __name__ == "__main__":
    main()
