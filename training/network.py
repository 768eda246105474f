"""The predictor's network in PyTorch. Crosstalk runs the same computation in numpy for inference."""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from crosstalk.providers.local import model_cache
from crosstalk.providers.local.turn_model.features import FEATURE_COUNT
from crosstalk.providers.local.turn_model.lstm import GENRES

PRETRAINED_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
EMBEDDING_SIZE = 104
HIDDEN_SIZE = 256
HORIZONS = (4, 12, 32)  # in tokens


def load_pretrained_vocabulary() -> list[str]:
    """Return the vocabulary of `PRETRAINED_MODEL`, roughly in descending frequency."""
    return model_cache.fetch_file(PRETRAINED_MODEL, "vocab.txt").read_text(encoding="utf-8").split("\n")


def load_pretrained_embeddings(vocabulary: list[str]) -> Tensor:
    """Return MiniLM's embeddings of `vocabulary`, reduced to `EMBEDDING_SIZE` dimensions by PCA.

    They initialize words that are rare in the corpora close to similar, frequent words.
    """
    table = load_file(model_cache.fetch_file(PRETRAINED_MODEL, "model.safetensors"))[
        "embeddings.word_embeddings.weight"
    ]
    rows = {word: row for row, word in enumerate(load_pretrained_vocabulary())}
    stems = [next(word[:end] for end in range(len(word), -1, -1) if word[:end] in rows) for word in vocabulary]
    vectors = nn.functional.normalize(table[[rows[stem] if stem else rows["[UNK]"] for stem in stems]])
    vectors -= vectors.mean(0)
    vectors = vectors @ torch.linalg.svd(vectors, full_matrices=False).Vh[:EMBEDDING_SIZE].T
    return 0.5 * vectors / vectors.std()


class Network(nn.Module):
    """A two-layer LSTM with output heads for turn-taking, genre and the next word."""

    def __init__(self, pretrained: Tensor) -> None:
        super().__init__()
        self.pretrained = nn.Buffer(pretrained)
        self.learned = nn.Parameter(torch.zeros_like(pretrained))
        self.lstm = nn.LSTM(EMBEDDING_SIZE + FEATURE_COUNT, HIDDEN_SIZE, num_layers=2, dropout=0.15)
        self.dropout = nn.Dropout(0.2)
        self.mix = nn.Linear(HIDDEN_SIZE + EMBEDDING_SIZE + FEATURE_COUNT, 128)
        # Outputs: change, stop and end, then the other speaker's share of each horizon.
        self.turn = nn.Linear(128, 3 + len(HORIZONS))
        self.genre = nn.Linear(HIDDEN_SIZE, len(GENRES))
        self.word = nn.Linear(HIDDEN_SIZE + 1, EMBEDDING_SIZE)  # the extra input flags a speaker change
        self.word_bias = nn.Parameter(torch.zeros(len(pretrained)))

    @classmethod
    def from_weights(cls, weights: dict[str, Tensor]) -> Network:
        """Return a network with the state dict `weights` loaded."""
        network = cls(weights["pretrained"])
        network.load_state_dict(weights)
        return network

    def compute_embeddings(self) -> Tensor:
        """Return the pretrained embeddings plus the learned offsets."""
        return self.pretrained + 3 * self.learned  # each word gets few updates, so they are scaled up

    def forward(
        self, ids: Tensor, cues: Tensor, state: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
        """Return the turn logits and hidden state at each token, and the final LSTM state."""
        if self.training:  # noise prevents the network from memorizing a conversation by its exact cues
            cues = cues + 0.12 * torch.randn_like(cues)
        inputs = torch.cat([self.dropout(nn.functional.embedding(ids, self.compute_embeddings())), cues], -1)
        hidden, state = self.lstm(inputs, state)
        return self.turn(self.mix(torch.cat([self.dropout(hidden), inputs], -1)).relu()).float(), hidden, state
